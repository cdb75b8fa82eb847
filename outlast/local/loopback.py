"""Ports that only this machine can reach."""

import socket

HOST = "127.0.0.1"


def free_port(preferred: int = 0) -> int:
    try:
        listener = socket.create_server((HOST, preferred))
    except OSError:
        listener = socket.create_server((HOST, 0))
    with listener:
        return int(listener.getsockname()[1])


def answers(port: int, path: str) -> bool:
    import httpx  # slow to import, and not needed when everything is up

    try:
        # No TLS is spoken here, and loading the certificates would cost more than the request.
        return httpx.get(f"http://{HOST}:{port}{path}", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
