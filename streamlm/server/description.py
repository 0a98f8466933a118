"""The OpenAPI description."""

from typing import Any

import msgspec
from litestar import Litestar
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import Components, SecurityScheme

from streamlm.server import bodies

BODY_TYPE = "body_type"  # the key in a route's `opt`
NEEDS_TOKEN: list[dict[str, list[str]]] = [{"token": []}]
FAILURES = {
    status: ResponseSpec(bodies.Failure, description=meaning, generate_examples=False)
    for status, meaning in {
        400: "The body is malformed, or past a limit.",
        401: "The token is missing or wrong.",
        403: "The Host or Origin is foreign, or the server is read-only.",
        409: "The model is empty.",
        413: "The body is too large.",
        415: "The body is not JSON.",
        429: "Too many requests to this route are under way.",
        503: "The model cannot be read or written.",
    }.items()
}
_MAY_BE_INFINITE = {"log10", "perplexity", "perplexity_known", "surprise"}


def describe(routes: list[HTTPRouteHandler], private: bool) -> dict[str, Any]:
    configuration = OpenAPIConfig(
        "streamlm",
        "1",
        description="Logarithms are base 10. An infinite or undefined number is null.",
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=NEEDS_TOKEN if private else None,
    )
    # An application that is never served, because it comes with viewers that load scripts from other sites.
    description = Litestar(routes, openapi_config=configuration, logging_config=None).openapi_schema.to_schema()
    schemas = description["components"]["schemas"]
    for schema in schemas.values():
        for field in _MAY_BE_INFINITE & schema["properties"].keys():
            schema["properties"][field]["type"] = ["number", "null"]
    kinds = {path: route.opt[BODY_TYPE] for route in routes if BODY_TYPE in route.opt for path in route.paths}
    references, body_schemas = msgspec.json.schema_components(
        kinds.values(), ref_template="#/components/schemas/{name}"
    )
    schemas.update(body_schemas)
    for path, reference in zip(kinds, references, strict=True):
        content = {"application/json": {"schema": reference}}
        description["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    return description
