"""Copy a batch's file to the store, a row for each line. A bad line is stored as one that has failed."""

import time
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from hashlib import blake2b

import orjson

from gateway import store
from gateway.api.batches.lease import Lease
from gateway.api.batches.line import ENDPOINTS, endpoint_of, kind_of
from gateway.api.batches.results import unanswered
from gateway.providers.batches import has_batch_api
from gateway.store.batch_rows import FAILED, TO_RUN, TO_SUBMIT, Line
from gateway.store.file_streams import read_lines
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.common import named_user
from translators.surfaces.fields import flag, get, need, one_of, read_body

_MAX_CUSTOM_ID = 512


class Intake:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._snapshot = lease.process.snapshot
        self._endpoint: str = lease.batch.fields["endpoint"]
        self._first_use: dict[bytes, int] = {}  # The number of each custom_id's line, by its digest.
        self._model: str | None = None  # This becomes empty once two lines name different models.
        self._page: list[Line] = []
        self._failed = 0

    async def run(self) -> None:
        """Raises a `Failure` if the file as a whole can't be used."""
        lease, batch, config = self._lease, self._lease.batch, self._snapshot.config
        file = await lease.database.read(store.files.get, batch.owner.key, batch.fields["input_file_id"])
        number = total = size = 0
        async for text in read_lines(lease.database, file, config.max_body):
            number += 1
            if number == 1 and text and text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
                raise Failure(400, "invalid_encoding", "The file is in UTF-16. Save it as UTF-8.")
            if text is not None and not text.removeprefix(BOM_UTF8).strip():
                continue
            if (total := total + 1) > config.batches.max_lines:
                raise Failure(400, "too_many_lines", f"The file has over {total - 1} lines (max_lines).")
            self._page.append(self._read(number, text))
            size += len(self._page[-1].data)
            if size >= store.batches.PAGE_BYTES or len(self._page) >= store.batches.PAGE_LINES:
                await self._flush()
                size = 0
        if not total:
            raise Failure(400, "empty_file", "The file has no lines.")
        await self._flush()
        batch.settings["total"] = total
        batch.fields |= {"in_progress_at": int(time.time()), "model": self._model or None}
        await lease.save()

    async def _flush(self) -> None:
        lease, page, self._page = self._lease, self._page, []
        if page:
            await lease.database.write(
                store.batches.add_lines, lease.holder, lease.batch.id, page, self._failed
            )

    def _read(self, number: int, text: bytes | None) -> Line:
        line = Line(number, FAILED, b"", "", b"")
        try:
            if text is None:
                message = f"It is over the limit of {self._snapshot.config.max_body} bytes (max_body)."
                raise Failure(413, "request_too_large", message)
            entry = read_body(text)
            with suppress(Failure):  # Erasure must find a line's end user, whatever else is wrong with it.
                line = line._replace(end_user=named_user(need(entry, "body", dict)) or "")
            line = line._replace(custom_id=_custom_id(entry))
            first = self._first_use.setdefault(blake2b(line.custom_id, digest_size=16).digest(), number)
            if first != number:
                raise Invalid("custom_id", f"is that of line {first} too", "duplicate_custom_id")
            body = self._body(entry)
        except Failure as failure:
            self._failed += 1
            return line._replace(data=unanswered(line, failure).data)
        model = body["model"][:256]
        self._model = model if self._model in (None, model) else ""
        return line._replace(state=TO_SUBMIT if self._may_submit(model) else TO_RUN, data=orjson.dumps(body))

    def _body(self, entry: Json) -> Json:
        one_of(entry, "method", ["POST"])
        if (url := get(entry, "url", str)) is not None and endpoint_of(url) != self._endpoint:
            raise Invalid("url", f"must be the batch's endpoint, {self._endpoint}", "invalid_url")
        body: Json = need(entry, "body", dict)
        need(body, "model", str)
        for name in ("stream", "background"):
            if flag(body, name):
                raise Invalid(name, "can't be used in a batch", "unsupported_parameter")
        return body

    def _may_submit(self, model: str) -> bool:
        """This only spares most lines from being planned twice. `submission` has the last word."""
        try:
            routes = self._snapshot.catalog.resolve(model, kind_of(self._endpoint)).routes
        except Failure:
            return False
        return any(has_batch_api(route.provider, ENDPOINTS[self._endpoint] is None) for route in routes)


def _custom_id(entry: Json) -> bytes:
    if not 0 < len(custom_id := need(entry, "custom_id", str)) <= _MAX_CUSTOM_ID:
        raise Invalid("custom_id", f"must have from 1 to {_MAX_CUSTOM_ID} characters")
    return custom_id.encode()
