"""`/v1/files`: upload, list, describe, download and delete a key's files."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, quote

from starlette.datastructures import UploadFile

from gateway import store
from gateway.api.endpoint import RequestContext
from gateway.api.uploads import read_form, required_file
from gateway.store.database import StoreFailure
from gateway.store.file_streams import CHUNK, is_file_id, new_file, read_chunks, sweep_all, write_file
from gateway.store.rows import File, Owner
from translators.errors import Failure, Invalid
from translators.fit.file_contents import UNTYPED
from translators.items import Json
from translators.surfaces.common import named_user
from translators.surfaces.file_api import DAY, FileApi
from translators.surfaces.files import type_of_file

_is_name = re.compile("[^\x00-\x1f\ud800-\udfff]{1,255}").fullmatch
_is_mime = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,150}", re.ASCII).fullmatch


async def upload(context: RequestContext) -> Json:
    config, api = context.snapshot.config, _api(context)
    async with read_form(context) as form:
        source = required_file(form, "file")
        if len(form.getlist("file")) > 1:
            raise Invalid("file", "must be one file. Upload each in a request of its own")
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        purpose, lifetime = api.read_upload(fields)
        retention = config.retention.files and config.retention.files * DAY
        file = _describe(source, purpose, lifetime or retention)
        owner = Owner(context.key, context.user() or named_user(fields) or "")
        async with write_file(context.database, owner, file, config.file_quota) as writer:
            while chunk := await source.read(CHUNK):
                await writer.write(chunk)
    return api.entry(_shown(writer.file))


def _describe(source: UploadFile, purpose: str, lifetime: float | None) -> File:
    if not source.size:
        raise Invalid("file", "is empty")
    if not _is_name(name := source.filename or "unnamed"):
        raise Invalid("file", "must have a name of at most 255 characters, none of them a control character")
    declared = (source.content_type or "").partition(";")[0].strip().lower()
    mime = type_of_file(declared if _is_mime(declared) else UNTYPED, name)
    return new_file(name, purpose, mime, lifetime, source.size)


async def list_files(context: RequestContext) -> Json:
    api = _api(context)
    query = api.read_query(dict(parse_qsl(context.exchange.scope["query_string"].decode("latin-1"))))
    if query.after and not is_file_id(query.after):
        raise Invalid("after", "must be the id of a file")
    found = await context.database.read(
        store.files.page, context.key, query.purpose, query.after, query.ascending, query.limit + 1
    )
    return api.page([api.entry(_shown(file)) for file in found[: query.limit]], len(found) > query.limit)


async def retrieve(context: RequestContext) -> Json:
    file = await context.database.read(store.files.get, context.key, context.id("id"))
    return _api(context).entry(_shown(file))


async def content(context: RequestContext) -> None:
    exchange = context.exchange
    file = await context.database.read(store.files.get, context.key, context.id("id"))
    # The console has this origin too, so a browser must never render what was uploaded.
    headers = [
        (b"content-length", b"%d" % file.size),
        (b"content-disposition", f"attachment; filename*=UTF-8''{quote(file.name, safe='')}".encode()),
        (b"x-content-type-options", b"nosniff"),
    ]
    await exchange.start(200, UNTYPED.encode(), headers)
    gone = asyncio.create_task(exchange.until_disconnect())
    try:
        async for chunk in read_chunks(context.database, file):
            if gone.done():
                return
            await exchange.write(chunk, more=True)
        await exchange.write(b"", more=False)
    except Failure:
        exchange.drop()  # The status has been sent, so only a short body can show the failure.
        await gone
    finally:
        gone.cancel()


async def delete(context: RequestContext) -> Json:
    file_id = context.id("id")
    await context.database.write(store.files.remove, context.key, file_id)
    with suppress(StoreFailure):  # It is already out of reach, and the next sweep removes the rest.
        await sweep_all(context.database, partial(store.files.sweep, file_id=file_id))
    return _api(context).deleted(file_id)


def _api(context: RequestContext) -> FileApi:
    return surface.files if (surface := context.exchange.surface) else FileApi()


def _shown(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": int(file.created_at),
        **({} if file.expires_at is None else {"expires_at": int(file.expires_at)}),
        "filename": file.name,
        "mime_type": file.mime,
        "purpose": file.purpose,
        "status": "processed",
    }
