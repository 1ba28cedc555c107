"""The API, the pages and the overall report, behind the guard."""

import asyncio
import base64
import hashlib
from collections.abc import Collection

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from whyfit._report.rendering import render
from whyfit._server import api, pages
from whyfit._server.guard import POLICY, Guard, policy_text, refusal
from whyfit._server.service import Service

_WAY_BACK = '<p class="unprinted"><a href="/">Back to the rows</a></p>'


def application(service: Service, token: str, hosts: Collection[str] = ()) -> ASGIApp:
    building = asyncio.Lock()  # those who wait for it hold no thread

    async def report(_: Request) -> Response:
        async with building:
            return await run_in_threadpool(_report, service)

    routes = [*api.routes(service), Route("/report", report), *pages.routes(service)]
    app = Starlette(routes=routes, exception_handlers={HTTPException: refusal, 500: refusal})
    return Guard(app, token, hosts)


def _report(service: Service) -> Response:
    """It is one file, with its styles and script inside. The policy names those alone."""
    try:
        html = service.report().replace("<header>", f"<header>{_WAY_BACK}", 1)
    except (ValueError, OSError) as error:
        raise HTTPException(422, f"The report cannot be made. {error}") from None
    own = {"script-src": _digest("page.js"), "style-src": _digest("page.css")}
    return HTMLResponse(html, headers={"content-security-policy": policy_text(POLICY | own)})


def _digest(name: str) -> str:
    """Of the source, and not of the page, or a script that got into the page would be allowed."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(render(name).encode()).digest()).decode()}'"
