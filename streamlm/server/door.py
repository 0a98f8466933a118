"""What every request passes through, whether or not it finds a route: access, safe headers and timing."""

import time
from typing import Any

from litestar import Litestar, Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streamlm.server.access import Access, Headers, RefusedError
from streamlm.server.failures import failure
from streamlm.server.limits import MAX_HEAD_BYTES
from streamlm.server.metrics import Metrics
from streamlm.server.routes import PUBLIC_PATHS

_POLICY = b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_SAFE_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_HEAD_TOO_LARGE = f"the address and headers are larger than {MAX_HEAD_BYTES >> 10} KiB; put text in the body"


class BoundedProtocol(HttpToolsProtocol):
    """httptools would gather a head that never ends until memory ran out."""

    _head_bytes: int | None = None  # None outside a head

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > MAX_HEAD_BYTES:
                return self.send_400_response(_HEAD_TOO_LARGE)
            self._head_bytes += len(data)
        super().data_received(data)


class Door:
    def __init__(self, app: Litestar, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._paths = {route.path for route in app.routes}

    def _admit(self, scope: Any) -> None:
        size = len(scope["raw_path"]) + len(scope["query_string"])
        if size + sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEAD_BYTES:
            raise RefusedError(431, _HEAD_TOO_LARGE)
        headers: Headers = dict(scope["headers"])
        self._access.check_site(headers, is_page=scope["path"] == "/")
        if self._access.private and scope["path"] not in PUBLIC_PATHS:
            self._access.check_token(headers)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        route = scope["path"] if scope["path"] in self._paths else "other"

        async def send_safely(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFE_HEADERS]
                self._metrics.observe(route, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            self._admit(scope)
        except RefusedError as error:
            request = Request[Any, Any, Any](scope)
            await failure(request, error).to_asgi_response(None, request)(scope, receive, send_safely)
        else:
            # Uvicorn leaves the body out, as its own scope still says HEAD.
            await self._app(scope | {"method": "GET"} if scope["method"] == "HEAD" else scope, receive, send_safely)
