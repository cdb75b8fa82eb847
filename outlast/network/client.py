"""The HTTP client that calls providers."""

import ssl
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import socksio

from outlast.network.environment import proxy_for, tls_context


def new_client() -> httpx.AsyncClient:
    """One serves a whole worker. A request that needs a faulty variable raises ConfigError."""
    return httpx.AsyncClient(
        transport=_ProxyAwareTransport(),
        trust_env=False,
        follow_redirects=False,  # a redirect could carry the key to another host
        # And a cookie could carry one key's state to another.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


class _ProxyAwareTransport(httpx.AsyncBaseTransport):
    """Keeps a pool for each origin, made at its first request."""

    def __init__(self) -> None:
        self._pools: dict[str, tuple[httpx.AsyncHTTPTransport, httpx.Proxy | None]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        if origin not in self._pools:
            self._pools[origin] = self._pool(origin)
        pool, proxy = self._pools[origin]
        try:
            return await pool.handle_async_request(request)
        except (httpx.ConnectError, httpx.ProxyError, socksio.SOCKSError) as error:
            if proxy is None:
                raise
            raise httpx.ConnectError(f"{error} (through the proxy {proxy.url.netloc.decode()})") from None

    async def aclose(self) -> None:
        for pool, _ in self._pools.values():
            await pool.aclose()

    def _pool(self, origin: str) -> tuple[httpx.AsyncHTTPTransport, httpx.Proxy | None]:
        proxy = None
        if url := proxy_for(origin):
            proxy = httpx.Proxy(url, ssl_context=self._tls if url.startswith("https:") else None)
        pool = httpx.AsyncHTTPTransport(
            # Plain HTTP never uses its context, so it gets one that loads no certificates.
            verify=self._tls if origin.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=proxy,
            # The worker's slots are the only limit on connections. Few are kept idle, since each release
            # costs the square of their number: 200 at once stall the worker for seconds.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
        )
        return pool, proxy

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context()
