"""Who may call the server."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

FORWARDING = ("forwarded", "via", "x-forwarded-", "x-real-ip", "cf-connecting-ip", "true-client-ip")


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def check_access(request: Request, token: str | None) -> None:
    """A browser lets any web page send requests to loopback, so their origin and host are checked too."""
    host = request.headers.get("host", "")
    if request.method == "POST" and request.headers.get("origin", f"://{host}").partition("://")[2] != host:
        raise HTTPException(403, "A page from another site may not send data here.")
    if token is None:
        if _is_forwarded(request):
            message = "This request seems to come through a proxy, so the server needs a token. "
            raise HTTPException(403, message + "Start it with STFORECAST_TOKEN set to a long random text.")
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{host}").hostname):
                return
        raise HTTPException(403, "Without a token, the server answers only as localhost or 127.0.0.1.")
    if not secrets.compare_digest(_offered(request.headers.get("authorization", "")), token.encode()):
        message = "Send the token as 'Authorization: Bearer TOKEN', or as the password, with any user name."
        raise HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="stforecast", charset="UTF-8"'})


def _is_forwarded(request: Request) -> bool:
    """A proxy may rewrite `Host` to loopback. Older nginx adds no header either, but speaks HTTP/1.0."""
    has_header = any(name.startswith(FORWARDING) for name in request.headers)
    return has_header or request.scope["http_version"] == "1.0"


def _offered(header: str) -> bytes:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
