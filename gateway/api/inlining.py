"""Put the content of the gateway's own files where a request names them by id."""

from base64 import b64encode

import orjson

from gateway import store
from gateway.accounts.rates import rate_limits_of
from gateway.api.endpoint import RequestContext
from gateway.store.file_streams import ID_PREFIX, is_file_id, read_chunks
from gateway.store.rows import File
from translators.errors import Failure, Invalid
from translators.items import Json, Media
from translators.surfaces.file_ids import FileReference, find_references

_MAX_FILES = 1000


async def inline_files(context: RequestContext, body: Json, history_size: int = 0) -> None:
    """Changes `body` in place. Call it before the guards, which then see what the files hold."""
    if not _ours(body):
        return
    # Reading files is costly, so it is not done for a billable request that admission would refuse.
    if context.kind and (limits := rate_limits_of(context.access)):
        await context.process.rates.check(limits)
    encoded = orjson.dumps(body)
    body.update(orjson.loads(encoded))  # Its parts may be shared, as with a steer that could be echoed.
    references = _ours(body)
    files = await _describe(context, [*dict.fromkeys(each.file_id for each in references)])
    size = history_size + len(encoded) + sum((files[each.file_id].size + 2) // 3 * 4 for each in references)
    if size > (limit := context.snapshot.config.max_body):
        message = (
            f"With its files as base64 the request has {size} bytes, and the limit is {limit} (max_body)."
        )
        raise Failure(413, "request_too_large", message)
    contents = {file.id: await _load(context, file) for file in files.values()}
    for reference in references:
        reference.inline(contents[reference.file_id])


def _ours(body: Json) -> list[FileReference]:
    found = find_references(body)
    return found and [each for each in found if each.file_id.startswith(ID_PREFIX)]


async def _describe(context: RequestContext, ids: list[str]) -> dict[str, File]:
    if len(ids) > _MAX_FILES:
        raise Invalid("file_id", f"can name at most {_MAX_FILES} files in one request")
    found = await context.database.read(store.files.get_many, context.key, [*filter(is_file_id, ids)])
    files = {file.id: file for file in found}
    for file_id in ids:
        if file_id not in files:
            raise store.files.not_found(file_id, "file_id")
    return files


async def _load(context: RequestContext, file: File) -> Media:
    content = b"".join([chunk async for chunk in read_chunks(context.database, file)])
    return Media(file.mime, b64encode(content).decode(), name=file.name)
