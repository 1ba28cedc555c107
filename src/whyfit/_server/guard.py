"""What every request is held to before any route sees it, and the headers of every answer.

The checks come in this order, and none but the last reads the body:

1. The Host header names this machine, so that no site can reach it under a name of its own.
2. The request has the token, or the cookie that the start-up link gave. Only /health needs neither.
3. Anything but GET comes from the app's own pages, or from no browser. A cookie's SameSite cannot
   tell that, since to it every port of localhost is one site.
4. The body is small.
"""

import hmac
import ipaddress
import re
import sys
import traceback
from collections.abc import Collection, Mapping
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEALTH = "/health"
MOST_BYTES = 4 * 2**20
POLICY = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": "'self' data:",
    "connect-src": "'self'",
    "form-action": "'self'",
    "base-uri": "'none'",
    "frame-ancestors": "'none'",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::([0-9]{1,5}))?")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_ADDRESS = ("0.0.0.0", "::")
_NO_TOKEN = (
    "This needs the token. In a browser, open the link that whyfit printed when it started. "
    "From a program, send the header 'Authorization: Bearer TOKEN'."
)


def is_host_name(name: str) -> bool:
    """Whether a Host header could hold it, before its port."""
    name = name.lower().strip("[]")
    return bool(_HOST.fullmatch(f"[{name}]:80" if name.count(":") > 1 else f"{name}:80"))


def policy_text(policy: Mapping[str, str]) -> str:
    return "; ".join(f"{name} {sources}" for name, sources in policy.items())


_HEADERS = {
    "content-security-policy": policy_text(POLICY),
    # With no-referrer, the Origin of our own forms would be "null", like that of a stranger's.
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = ()) -> None:
        """`hosts` are the names beside localhost's by which the server may be called."""
        self._app, self._token = app, token.encode()
        self._hosts = {*_LOOPBACK, *(name.lower().strip("[]") for name in hosts)}
        # Browsers send a cookie to every port of its host, so it must not give the token away.
        self._cookie = hmac.new(self._token, b"cookie", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            try:
                await self._answer(Request(scope, receive), _with_headers(send))
            except ClientDisconnect:
                pass
            except Exception as error:  # Starlette has answered 500, and uvicorn would quote it
                _log(error)

    async def _answer(self, request: Request, send: Send) -> None:
        app, receive = self._app, request.receive
        try:
            cookie = f"whyfit-{self._port(request)}"
            if request.method == "GET" and "token" in request.query_params:
                app = self._welcome(request, cookie)
            elif request.scope["path"] != HEALTH or request.method not in ("GET", "HEAD"):
                _require_own_origin(request, self._credential(request, cookie))
                receive = _replaying(await _small_body(request), receive)
        except HTTPException as error:
            app = refusal(request, error)
        await app(request.scope, receive, send)

    def _port(self, request: Request) -> str:
        """As the browser knows it, which through a tunnel is not the socket's."""
        found = _HOST.fullmatch(request.headers.get("host", "").lower())
        if found is None or not self._is_own(found[1] or found[2]):
            text = "The Host header does not name this server. Add its name with --allow-host."
            raise HTTPException(400, text)
        return found[3] or "80"

    def _is_own(self, name: str) -> bool:
        if name in self._hosts:
            return True
        try:
            ipaddress.ip_address(name)  # unlike a name, it cannot be another site's
        except ValueError:
            return False
        return not self._hosts.isdisjoint(_EVERY_ADDRESS)

    def _credential(self, request: Request, cookie: str) -> str:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if _same(given.strip(), self._token):
                return "token"
        elif _same(request.cookies.get(cookie, ""), self._cookie.encode()):
            return "cookie"
        raise HTTPException(401, _NO_TOKEN, {"www-authenticate": "Bearer"})

    def _welcome(self, request: Request, cookie: str) -> Response:
        """Trade the token for a cookie, and take it out of the address bar."""
        # A token has no space, but a + that is pasted into an address reads as one.
        if not _same(request.query_params["token"].replace(" ", "+"), self._token):
            raise HTTPException(401, _NO_TOKEN, {"www-authenticate": "Bearer"})
        query = urlencode([one for one in request.query_params.multi_items() if one[0] != "token"])
        # Two slashes would name another host.
        where = "/" + quote(request.scope["path"].lstrip("/")) + "?" * bool(query) + query
        response = Response(status_code=303, headers={"location": where})
        if request.headers.get("sec-fetch-site") == "cross-site":
            # After a link on another site, a redirect would go without the strict cookie.
            response = PlainTextResponse("Opening whyfit ...", 200, {"refresh": f"0; url={where}"})
        # Behind a proxy with TLS, the browser must never send it in the clear.
        secure = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(cookie, self._cookie, secure=secure, httponly=True, samesite="strict")
        return response


def refusal(request: Request, error: Exception) -> Response:
    """JSON for programs, and plain text for people."""
    if not isinstance(error, HTTPException):
        error = HTTPException(500, "whyfit failed on this request. Its terminal shows where.")
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return PlainTextResponse(error.detail, error.status_code, error.headers)


def _same(given: str, secret: bytes) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret)


def _require_own_origin(request: Request, credential: str) -> None:
    if request.method in ("GET", "HEAD"):
        return
    site, origin = (request.headers.get(name) for name in ("sec-fetch-site", "origin"))
    if site is not None:  # browsers send it only to localhost, or over TLS
        is_own = site == "same-origin"
    elif origin is not None:
        is_own = origin.partition("://")[2].lower() == request.headers["host"].lower()
    else:
        is_own = credential == "token"
    if not is_own:
        text = "Only whyfit's own pages may post here, or a program that sends the bearer token."
        raise HTTPException(403, text)


async def _small_body(request: Request) -> bytes:
    stated, body = request.headers.get("content-length", ""), bytearray()
    too_long = stated.isdecimal() and float(stated) > MOST_BYTES
    if not too_long:
        async for chunk in request.stream():
            body += chunk
            if too_long := len(body) > MOST_BYTES:
                break
    if too_long:
        text = f"The body is larger than {MOST_BYTES // 2**20} MB. Send fewer rows at a time."
        raise HTTPException(413, text)
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["cache-control"] = "no-store"
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return sending


def _log(error: Exception) -> None:
    """Where it failed, and not why: a message may quote a cell, and an address an identifier."""
    places = traceback.extract_tb(error.__traceback__)[-8:]
    lines = "".join(f"  {one.filename}:{one.lineno}, in {one.name}\n" for one in places)
    print(
        f"error: a request failed with {type(error).__name__} at\n{lines}", end="", file=sys.stderr
    )
