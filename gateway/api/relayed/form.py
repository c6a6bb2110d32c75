"""Let a multipart request be read, guarded and fitted as JSON is, and then put its files back."""

import re
from collections import defaultdict

from starlette.datastructures import FormData, UploadFile

from gateway.api.uploads import required_file
from gateway.providers.relay import Content, FormEncoder, Part
from translators.errors import Invalid
from translators.items import Json
from translators.relayed.request import base_name
from translators.relayed.routes import RelayedRoute

_is_header_value = re.compile(r"[ -~]+").fullmatch


class Form:
    def __init__(self, route: RelayedRoute, form: FormData) -> None:
        if route.needs_file:
            required_file(form, route.needs_file)
        self._files: dict[str, list[UploadFile]] = defaultdict(list)
        texts: dict[str, list[str]] = defaultdict(list)
        for name, value in form.multi_items():
            if isinstance(value, str) == (base_name(name) in route.files):
                raise Invalid(name[:100], "must be a file" if isinstance(value, str) else "can't be a file")
            if not isinstance(value, str):
                self._files[name].append(value)
            # A file's name stands for it in the body, where a guard can read it.
            texts[name].append(value if isinstance(value, str) else value.filename or "")
        self.body: Json = {name: values if len(values) > 1 else values[0] for name, values in texts.items()}
        self.size = sum(file.size or 0 for files in self._files.values() for file in files)
        self._encoder = FormEncoder()

    async def encode(self, body: Json) -> Content:
        parts: list[Part] = []
        for name, given in body.items():
            for index, text in enumerate(given if isinstance(given, list) else [given]):
                if name in self._files:
                    file = self._files[name][index]
                    kind = file.content_type if _is_header_value(file.content_type or "") else None
                    parts.append((name, (text or "upload", file.file, kind)))
                else:
                    parts.append((name, (None, text.encode(), None)))
        return await self._encoder.encode(parts)

    def close(self) -> None:
        self._encoder.close()
