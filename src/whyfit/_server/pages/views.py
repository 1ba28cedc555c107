"""The routes of the pages."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from importlib import resources
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from whyfit._report.rendering import environment
from whyfit._server.pages.desk import Desk
from whyfit._server.pages.listing import Listing
from whyfit._server.pages.outcome import Outcome
from whyfit._server.pages.what_if import WhatIf
from whyfit._server.service import Service

_PACKAGE = "whyfit._server.pages"
_STATIC = {
    "page.css": ("whyfit._report", "templates", "text/css"),
    "app.css": (_PACKAGE, "static", "text/css"),
    "app.js": (_PACKAGE, "static", "text/javascript"),
}
_SEARCHES_AT_ONCE = 2  # for recourse; more would take the cores from the pages
_ROWS_KEPT = 64


def routes(service: Service) -> list[BaseRoute]:
    views = _Views(service)
    return [
        Route("/", views.rows),
        Route("/row", views.row, methods=["GET", "POST"]),
        Route("/static/{name}", _static),
    ]


def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in _STATIC:
        return Response(status_code=404)
    package, folder, kind = _STATIC[name]
    return Response((resources.files(package) / folder / name).read_bytes(), media_type=kind)


class _Views:
    def __init__(self, service: Service) -> None:
        self._desk = desk = Desk(service)
        self._original = lru_cache(_ROWS_KEPT)(lambda at: Outcome(desk, service.explain_row(at)))
        self._searching = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    def rows(self, request: Request) -> Response:
        listing = Listing(self._desk, request.query_params)
        if "open" in request.query_params and (at := listing.only_exact) is not None:
            return RedirectResponse(self._desk.address(at), 303)
        return self._page("rows.html", listing=listing, unknown=False)

    async def row(self, request: Request) -> Response:
        body = (await request.body()).decode("utf-8", "replace")
        form = dict(parse_qsl(body, keep_blank_values=True))
        name = request.query_params.get("id", "")
        if "recourse" not in form:
            return await run_in_threadpool(self._row, name, form)
        async with self._searching:
            if await request.is_disconnected():  # the clerk has typed on, and asked anew
                return Response(status_code=204)
            return await run_in_threadpool(self._row, name, form)

    def _row(self, name: str, form: Mapping[str, str]) -> Response:
        desk = self._desk
        if (at := desk.service.identifiers.find(name)) is None:
            return self._page("rows.html", 404, listing=Listing(desk, {"q": name}), unknown=True)
        trial = WhatIf(desk, at, self._original(at), form)
        found, cells = trial.recourse() if "recourse" in form else (None, None)
        return self._page("row.html", at=at, trial=trial, found=found, found_cells=cells)

    def _page(self, template: str, status: int = 200, **values: object) -> Response:
        page, service = environment(_PACKAGE).get_template(template), self._desk.service
        values |= {"service": service, "id_name": service.identifiers.name or "row number"}
        return HTMLResponse(page.render(desk=self._desk, **values), status)
