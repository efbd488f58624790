"""Who may call the server."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request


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
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{host}").hostname):
                return
        raise HTTPException(403, "Without a token, the server answers only as localhost or 127.0.0.1.")
    if not secrets.compare_digest(_offered(request.headers.get("authorization", "")), token.encode()):
        message = "Send the token as 'Authorization: Bearer TOKEN', or as the password, with any user name."
        raise HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="stforecast", charset="UTF-8"'})


def _offered(header: str) -> bytes:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
