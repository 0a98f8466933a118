"""The routes. Each decodes a body, calls the library and encodes what it returns."""

import contextlib
import functools
import importlib.resources
import inspect
from collections.abc import Callable
from typing import Any

import msgspec
from litestar import Request, Response, get, post
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from litestar.types import ASGIApp
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from streamlm.model import Model
from streamlm.results import Learnt, Stats
from streamlm.server import answers, bodies, wire
from streamlm.server.access import Access
from streamlm.server.bodies import Health, Position, Results
from streamlm.server.description import BODY_TYPE, FAILURES, NEEDS_TOKEN, describe
from streamlm.server.lanes import Lane, is_quick
from streamlm.server.metrics import Metrics

AnyRequest = Request[Any, Any, Any]

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
# They tell nothing of the model, so they need no token.
PUBLIC_PATHS = frozenset({*_PAGE_FILES, "/healthz", "/openapi.json"})


def _post(name: str, kind: type[bodies.Body], results: Any, summary: str | None, **options: Any) -> post:
    responses = {200: ResponseSpec(results, description="The rows.", generate_examples=False), **FAILURES}
    options |= {"operation_id": name, "summary": summary, "responses": responses, "opt": {BODY_TYPE: kind}}
    return post(f"/v1/{name}", status_code=200, **options)


def _question_route(answer: Callable[..., Any], model: Model, lane: Lane) -> HTTPRouteHandler:
    types = inspect.get_annotations(answer)

    def from_one_commit(body: bodies.Body) -> ASGIApp:
        with model.snapshot() as frozen:
            return wire.reply(answer(frozen, body))

    @_post(answer.__name__, types["body"], types["return"], answer.__doc__)
    async def handle(request: AnyRequest) -> ASGIApp:
        content = await wire.read(request)
        body = wire.decode(content, types["body"])
        if is_quick(body, len(content), model.order):
            return wire.reply(answer(model, body))
        return await lane.run(from_one_commit, body)

    return handle


def _writing_routes(model: Model, access: Access, lane: Lane) -> list[HTTPRouteHandler]:
    async def may_write(connection: Any, _: object) -> None:
        access.check_write(dict(connection.scope["headers"]))

    post_for_writers = functools.partial(_post, guards=[may_write], security=NEEDS_TOKEN)

    @post_for_writers("add", bodies.Add, Results[Learnt], "Learn lines. With a checkpoint, a retry counts once.")
    async def add(request: AnyRequest) -> ASGIApp:
        body = wire.decode(await wire.read(request), bodies.Add)
        return wire.reply(Results([await lane.run(lambda: model.add(body.lines, checkpoint=body.checkpoint))]))

    @post_for_writers("checkpoint", bodies.Checkpoint, Results[Position], "The position that `add` last stored.")
    async def checkpoint(request: AnyRequest) -> ASGIApp:
        body = wire.decode(await wire.read(request), bodies.Checkpoint)
        return wire.reply(Results([Position(model.checkpoint(body.name))]))

    return [add, checkpoint]


def _status_routes(model: Model, metrics: Metrics, lane: Lane) -> list[HTTPRouteHandler]:
    @get("/v1/stats", operation_id="stats", summary="What the model holds.", responses=FAILURES)
    async def stats() -> Stats:
        return model.stats()

    @get("/healthz", operation_id="health", summary="Whether the server is up.")
    async def health() -> Health:
        return Health()

    @get("/metrics", operation_id="metrics", summary="Prometheus metrics.", media_type="text/plain")
    async def report() -> Response[str]:
        text = await lane.run(metrics.report)
        return Response(text.decode(), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})

    return [stats, health, report]


def _fixed_route(path: str, content: bytes, media_type: str) -> HTTPRouteHandler:
    @get(path, media_type=media_type)
    async def send_content() -> Response[bytes]:
        return Response(content, media_type=media_type)

    return send_content


def all_routes(model: Model, access: Access, metrics: Metrics, closing: contextlib.ExitStack) -> list[HTTPRouteHandler]:
    def lane(route: str) -> Lane:
        return closing.enter_context(contextlib.closing(Lane(route)))

    api = [
        *(_question_route(answer, model, lane(f"/v1/{answer.__name__}")) for answer in answers.QUESTIONS),
        *_writing_routes(model, access, lane("/v1/add")),
        *_status_routes(model, metrics, lane("/metrics")),
    ]
    page = importlib.resources.files(__package__) / "page"
    return [
        *api,
        _fixed_route("/openapi.json", msgspec.json.encode(describe(api, access.private)), "application/json"),
        *(_fixed_route(path, (page / name).read_bytes(), kind) for path, (name, kind) in _PAGE_FILES.items()),
    ]
