"""Read a multipart body, whose files go to temporary files and not into memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import FormData, Headers, UploadFile

from gateway.api.compression import unpack
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange, client_left
from translators.errors import Failure, Invalid

_MAX_FILES = 32
_MAX_FIELDS = 128
_MAX_IN_MEMORY = 256 * 1024  # A longer field is refused, and a longer file goes to disk.
_BODY_SILENCE = 60


@asynccontextmanager
async def read_form(context: RequestContext) -> AsyncIterator[FormData]:
    """The request's fields and files, in their order. The files are deleted when the block ends."""
    exchange = context.exchange
    if not exchange.header("content-type").lower().startswith("multipart/form-data"):
        raise Failure(415, "unsupported_media_type", "Send 'Content-Type: multipart/form-data'.")
    form = await _parse(exchange, context.snapshot.config.max_upload)
    exchange.received = asyncio.get_running_loop().time()
    try:
        yield _with_model(form, exchange.deployment) if exchange.deployment else form
    finally:
        await form.close()


def required_file(form: FormData, name: str) -> UploadFile:
    if (found := form.get(name)) is None:
        raise Invalid(name, "is required", "missing_required_parameter")
    if isinstance(found, str):
        raise Invalid(name, "must be a file, in a part that has a filename")
    return found


def _with_model(form: FormData, model: str) -> FormData:
    return FormData([("model", model), *(part for part in form.multi_items() if part[0] != "model")])


async def _parse(exchange: Exchange, limit: int) -> FormData:
    from starlette.formparsers import MultiPartException, MultiPartParser  # Most gateways never need it.

    class Parser(MultiPartParser):
        spool_max_size = _MAX_IN_MEMORY
        ended = False

        def on_end(self) -> None:
            self.ended = True

    async def whole_body() -> AsyncGenerator[bytes, None]:
        sent, encoding = _chunks(exchange, limit), exchange.encoding()
        async for chunk in unpack(encoding, sent, limit, "max_upload") if encoding else sent:
            yield chunk
        if not parser.ended:  # Starlette would leave out the unfinished part, and say nothing.
            raise MultiPartException("It ends before its closing boundary.")

    parser = Parser(
        Headers(scope=exchange.scope),
        whole_body(),
        max_files=_MAX_FILES,
        max_fields=_MAX_FIELDS,
        max_part_size=_MAX_IN_MEMORY,
    )
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise Failure(400, "invalid_multipart", f"The upload can't be read. {error.message}") from None
    except OSError:
        raise Failure(507, "upload_not_stored", "The gateway could not write the upload to disk.") from None


async def _chunks(exchange: Exchange, limit: int) -> AsyncIterator[bytes]:
    declared, read, more = int(exchange.header("content-length") or 0), 0, True
    while more and max(declared, read) <= limit:
        timer = exchange.drop_after(_BODY_SILENCE)
        message = await exchange.receive()
        timer.cancel()
        if message["type"] == "http.disconnect":
            raise client_left()
        read, more = read + len(message["body"]), message.get("more_body", False)
        yield message["body"]
    if max(declared, read) > limit:
        raise Failure(
            413, "request_too_large", f"The upload is over the limit of {limit} bytes (max_upload)."
        )
