"""The OpenAPI description, derived from the endpoints and from the types that they return."""

from importlib.metadata import version
from typing import Any

import msgspec

from hushtally.results.model import ConditionalRow, Row
from hushtally.serve.answers import JSON, Problem
from hushtally.serve.endpoints import API, Endpoint, Health
from hushtally.serve.parameters import Parameter

_ERRORS = {
    "400": "A parameter is unknown or invalid.",
    "401": "The server has a password, and the request does not give it.",
    "403": "The Host header is not allowed.",
    "404": "There is no such metric.",
    "422": "The request needs too much work, or its answer is too large.",
    "503": "The server is busy, the work took too long, or the ledger cannot be read.",
}
_PASSWORD = {
    "type": "http",
    "scheme": "basic",
    "description": "Needed if `serve_password` is set. The user name is ignored.",
}
_TEXT = {"type": "string"}


def description() -> dict[str, Any]:
    returned = [each for endpoint in API for each in endpoint.rows]
    types = [Problem, Health, Row, ConditionalRow, *returned]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(types, references, strict=True))
    for result in ("Result", "RolledUp"):  # with `given`, their rows are of a subclass
        either = {"anyOf": [schema_of[Row], schema_of[ConditionalRow]]}
        schemas[result]["properties"]["estimates"]["items"] = either
    errors = {
        status: {"description": text, "content": {JSON: {"schema": schema_of[Problem]}}}
        for status, text in _ERRORS.items()
    }

    def get(name: str, summary: str, kind: str, schema: object, *inputs: object) -> Any:
        responses = {
            "200": {"description": summary, "content": {kind: {"schema": schema}}},
            "304": {"description": "The answer still has the ETag given in If-None-Match."},
        }
        operation = {"operationId": name, "summary": summary, "parameters": list(inputs)}
        return {"get": operation | {"responses": responses | errors}}

    paths = {
        "/": get("dashboard", "The live dashboard.", "text/html", _TEXT),
        "/health": get("health", "Whether the ledger can be read.", JSON, schema_of[Health]),
        "/metrics": get("gauges", "The latest results, for Prometheus.", "text/plain", _TEXT),
    }
    paths["/health"]["get"]["security"] = []
    del paths["/health"]["get"]["responses"]["401"]
    for endpoint in API:
        rows = [schema_of[each] for each in endpoint.rows]
        array = {"type": "array", "items": {"anyOf": rows} if rows[1:] else rows[0]}
        name = endpoint.compute.__name__
        paths[endpoint.path] = get(name, endpoint.summary, JSON, array, *_inputs(endpoint))
    return {
        "openapi": "3.1.0",
        "info": {"title": "hushtally", "version": version("hushtally")},
        "paths": paths,
        "security": [{"password": []}, {}],
        "components": {
            "schemas": _with_numeric_decimals(schemas),
            "securitySchemes": {"password": _PASSWORD},
        },
    }


def _inputs(endpoint: Endpoint) -> list[object]:
    in_path = {"name": "metric", "in": "path", "required": True, "schema": _TEXT}
    return [in_path] * ("{metric}" in endpoint.path) + list(map(_input, endpoint.parameters))


def _input(parameter: Parameter) -> object:
    several = {"type": "array", "items": _TEXT, "maxItems": parameter.most}
    return {
        "name": parameter.name,
        "in": "query",
        "description": parameter.description,
        "required": parameter.required,
        "schema": several if parameter.most > 1 else _TEXT,
    }


def _with_numeric_decimals(schema: Any) -> Any:
    """msgspec describes a decimal as text, but `to_json` writes it as a number."""
    if isinstance(schema, list):
        return list(map(_with_numeric_decimals, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "decimal":
        return {"type": "number"}
    return {key: _with_numeric_decimals(value) for key, value in schema.items()}
