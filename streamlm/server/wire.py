"""Bodies from and to bytes. The framework's general ways take longer than scoring a line does."""

from typing import Any

import msgspec
from litestar.types import ASGIApp

from streamlm.server.access import RefusedError
from streamlm.server.bodies import Body
from streamlm.server.limits import MAX_BODY_BYTES

_JSON = b"application/json"
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB; send the lines in smaller batches"


async def read(request: Any) -> bytearray:
    headers = dict(request.scope["headers"])
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != _JSON:
        raise RefusedError(415, "the body must be JSON; send the header `Content-Type: application/json`")
    content, announced = bytearray(), int(headers.get(b"content-length", 0))
    while announced <= MAX_BODY_BYTES:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise RefusedError(400, "the connection closed before the body ended; send it again")
        content += message["body"]
        if len(content) > MAX_BODY_BYTES:
            break
        if not message["more_body"]:
            return content
    raise RefusedError(413, _TOO_LARGE)


def decode[Kind: Body](content: bytearray, kind: type[Kind]) -> Kind:
    """Decoding straight into the type stops at the first thing that is nested too deeply."""
    try:
        return msgspec.json.decode(content or b"{}", type=kind)
    except msgspec.ValidationError as error:
        fields = ", ".join(kind.__struct_fields__)
        raise RefusedError(400, f"{error}; this route takes {fields}, as /openapi.json describes") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RefusedError(400, f"{error}; send one whole JSON object, in UTF-8 with no lone surrogate") from None


def reply(answer: msgspec.Struct) -> ASGIApp:
    content = msgspec.json.encode(answer)

    async def respond(scope: Any, receive: Any, send: Any) -> None:
        headers = [(b"content-type", _JSON), (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    return respond
