"""Reads the usual proxy and certificate variables.

httpx would read them itself, but it sends loopback to the proxy, knows no address ranges in NO_PROXY,
and raises on a value that it dislikes even when no request would need it.
"""

import os
import re
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx

from outlast.errors import ConfigError

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(url: str) -> str | None:
    """None for a host that is reached directly. Raises ConfigError if its proxy is no valid address."""
    target = urlsplit(url)
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
    proxies = {scheme: value.strip() for scheme, value in getproxies().items()}
    exempt = re.findall(r"[^\s,;]+", proxies.get("no", ""))
    scheme = next((each for each in (target.scheme, "all") if proxies.get(each)), None)
    if not scheme or is_loopback(url) or any(_covers(entry, host, port) for entry in exempt):
        return None
    return _proxy_url(proxies[scheme], f"{scheme.upper()}_PROXY")


def is_loopback(url: str) -> bool:
    """A proxy would take such an address for its own."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def tls_context() -> ssl.SSLContext:
    """Raises ConfigError if the certificates that the environment names cannot be read."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        why = "holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(
            f"SSL_CERT_FILE names {os.environ.get('SSL_CERT_FILE')} ({why}). "
            "Correct it, or unset it to trust the usual authorities."
        ) from None


def _proxy_url(address: str, variable: str) -> str:
    address = re.sub("^socks://", "socks5://", address)  # as GNOME exports it
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address if "://" in address else f"http://{address}")
        if url.scheme in _PROXY_SCHEMES and url.host and (url.port or 0) < 2**16:
            return str(url)
    # The value is not shown, since it may hold a password.
    raise ConfigError(
        f"{variable} (or {variable.lower()}) is not a proxy's address. Write it as http://HOST:PORT, "
        "https://HOST:PORT or socks5://HOST:PORT, and percent-encode any password."
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a range of addresses, or a host or domain with an optional port."""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    with suppress(ValueError):
        parts = urlsplit("//" + entry.rpartition("://")[2])
        domain = (parts.hostname or "").strip("*.")
        return bool(domain) and f".{host.rstrip('.')}".endswith(f".{domain}") and parts.port in (None, port)
    return False
