"""``POST /api/explain``, its description, and the health check."""

import asyncio
import json
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from whyfit._server.guard import HEALTH
from whyfit._server.openapi import MOST_ROWS, description
from whyfit._server.service import Service
from whyfit._table.errors import CellError

# Enough that a long request leaves a way past it. More would only queue for Python's lock.
_AT_ONCE = 2
_SHAPE = 'Send {"rows": [{"column": value, ...}, ...]}.'


def routes(service: Service) -> list[BaseRoute]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def health(_: Request) -> Response:
        return _json({"status": "ok"})

    async def explain(request: Request) -> Response:
        body = await request.body()
        async with turns:
            return await run_in_threadpool(_explained, service, body)

    def describe(_: Request) -> Response:
        return _json(description(service))

    return [
        Route(HEALTH, health),
        Route("/api/explain", explain, methods=["POST"]),
        Route("/api/openapi.json", describe),
    ]


def _explained(service: Service, body: bytes) -> Response:
    if not (rows := _rows(body)):
        return _json({"rows": [], "notes": []})
    try:
        answer = service.explain(rows)
    except CellError as error:
        return _json({"error": str(error), "column": error.column, "row": error.row}, 422)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    return _json({"rows": answer.fields, "notes": answer.notes})


def _rows(body: bytes) -> list[dict[str, Any]]:
    """NaN and Infinity are no JSON, but they are read, so that their cell can be named."""
    try:
        document = json.loads(body, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise HTTPException(400, f"The body is nested too deeply. {_SHAPE}") from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}. {_SHAPE}") from None
    if not isinstance(document, dict) or not isinstance(rows := document.get("rows"), list):
        raise HTTPException(422, f"The body has no list of rows. {_SHAPE}")
    if others := [key for key in document if key != "rows"]:
        text = f"The body has the key {others[0]!r:.60}, but options are flags of whyfit serve."
        raise HTTPException(422, f"{text} {_SHAPE}")
    if len(rows) > MOST_ROWS:
        text = f"There are {len(rows):,} rows. Send at most {MOST_ROWS:,} at a time."
        raise HTTPException(413, text)
    for at, row in enumerate(rows):
        if not isinstance(row, dict):
            raise HTTPException(422, f"Row {at} is not an object. {_SHAPE}")
    return rows


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers of JSON differ on which of the two counts."""
    if len(found := dict(pairs)) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise HTTPException(400, f"An object has the key {key!r:.60} twice; give it once.")
            seen.add(key)
    return found


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content, default=str), status, media_type="application/json")
