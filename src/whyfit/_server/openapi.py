"""The OpenAPI 3.1 description, with the model's own columns. It quotes no row, or rare level."""

from typing import Any

from whyfit._predictor.bound import BoundModel
from whyfit._predictor.model_files.untaken import takes_gaps
from whyfit._predictor.predictor import bind
from whyfit._server.guard import HEALTH, MOST_BYTES
from whyfit._server.service import Service
from whyfit._table import Column
from whyfit._version import __version__

MOST_ROWS = 1000
_LEVELS_NAMED = 50
_TYPES = {bool: "boolean", int: "number", float: "number"}
_KINDS = {
    "number": ("number", "A number."),
    "integer": ("number", "A number, which was whole in the model's rows."),
    "boolean": ("boolean", "True or false."),
    "category": ("string", "A level."),
    "date": ("string", "A date or time, such as 2024-03-31."),
    "duration": ("string", "A duration, such as '3 days'."),
}
_REFUSALS = {
    "400": "The body is not JSON, an object has a key twice, or the Host header is foreign.",
    "401": "The token is absent or wrong.",
    "403": "Another site's page sent the request.",
    "413": f"The body has more than {MOST_BYTES:,} bytes, or more than {MOST_ROWS:,} rows.",
    "422": "The body has another shape, or a cell is absent or cannot be used.",
}


def description(service: Service) -> dict[str, Any]:
    rows = {"type": "array", "maxItems": MOST_ROWS, "items": _named("Row")}
    answer = {
        "rows": {"type": "array", "items": _named("Explanation")},
        "notes": {"type": "array", "items": {"type": "string"}},
    }
    error = {
        "error": {"type": "string"},
        "column": {"type": "string"},
        "row": {"type": "integer", "description": "The position among the rows, from 0."},
    }
    explain = {
        "operationId": "explain",
        "summary": "Each row's prediction, decision, Shapley values and reasons.",
        "requestBody": {"required": True, **_content(_object({"rows": rows}))},
        "responses": {
            "200": {"description": "The rows, in their order.", **_content(_object(answer))},
            **{
                n: {"description": why, **_content(_named("Error"))} for n, why in _REFUSALS.items()
            },
        },
    }
    ready = {"description": "It is ready.", **_content(_object({"status": {"const": "ok"}}))}
    health = {"operationId": "health", "security": [], "responses": {"200": ready}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"whyfit: {service.title}", "version": __version__},
        "security": [{"token": []}],
        "paths": {"/api/explain": {"post": explain}, HEALTH: {"get": health}},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "Row": _row(service),
                "Explanation": _explanation(service),
                "Error": _object(error, ["error"]),
            },
        },
    }


def _row(service: Service) -> dict[str, Any]:
    model = bind(service.predictor)
    cells = {column.name: _cell(column, model) for column in service.columns}
    copied = {name: {"description": "Copied to the answer."} for name in service.copied}
    text = "Any cell may also be text, which is read as in a file. Other keys are ignored."
    return _object(copied | cells, list(cells)) | {"description": text}


def _cell(column: Column, model: BoundModel) -> dict[str, Any]:
    kind, text = _KINDS[column.kind]
    kinds = list(dict.fromkeys(_TYPES.get(type(level), "string") for level in column.levels))
    cell = {"type": (kinds or [kind]) + ["null"] * takes_gaps(column), "description": text}
    judged = model.schema.columns[model.schema.position(column.name)]
    common = [level for at, level in enumerate(judged.levels) if judged.is_common(at)]
    return cell | ({"examples": common[:_LEVELS_NAMED]} if common else {})


def _explanation(service: Service) -> dict[str, Any]:
    """The fields depend on the model and the flags, so they are those of a real answer."""
    fields: dict[str, Any] = {name: {} for name in service.copied}
    for name, cell in service.explain_row(0).fields[0].items():
        kind = "integer" if name == "row" else _TYPES.get(type(cell), "string")
        fields.setdefault(name, {"type": kind})
    if "decision" in fields and "decision" not in service.copied:
        fields["decision"]["enum"] = list(service.decisions)
    return _object(fields, ["row", "units", "prediction", "baseline", "reference"])


def _object(properties: dict[str, Any], required: list[str] | None = None) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required or list(properties)}


def _named(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
