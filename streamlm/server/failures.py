"""Every failure is answered with a status and `{"error": "cause; remedy"}`."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException

from streamlm.errors import EmptyModelError, Error, StoreError
from streamlm.server.access import RefusedError
from streamlm.server.bodies import Failure

_LONGEST_MESSAGE = 600
_FRAMEWORK_MESSAGES = {
    404: "there is no such route; /openapi.json lists them",
    405: "this route does not take that method; /openapi.json says which it takes",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_log = logging.getLogger("streamlm")


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case RefusedError():
            return error.status, str(error)
        case EmptyModelError():
            return 409, str(error)
        case StoreError():
            _log.error("%s", error)
            return 503, str(error)
        case Error():
            return 400, str(error)
        case HTTPException() if error.status_code < 500:
            return error.status_code, _FRAMEWORK_MESSAGES.get(error.status_code, error.detail)
    _log.error("a request failed with %r", error, exc_info=error)
    return 500, "the server failed; its log has the cause"


def failure(request: Request[Any, Any, Any], error: Exception) -> Response[Failure]:
    status, message = _explain(error)
    if len(message) > _LONGEST_MESSAGE:  # it quotes the request; the remedy is at its end
        message = f"{message[: _LONGEST_MESSAGE // 2]}…{message[-_LONGEST_MESSAGE // 2 :]}"
    headers = _HEADERS.get(status) or getattr(error, "headers", None)
    return Response(Failure(message), status_code=status, headers=headers, media_type="application/json")
