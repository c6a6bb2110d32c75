"""Find the parts of a body that name a file by id, and write a file's content in an id's place.

This works on JSON of any surface's dialect, before it is guarded or read. Nothing after it can then tell such
a file from one that was sent inline.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from translators.fit.file_contents import is_pdf, text_in, with_detected_type
from translators.items import Json, Media


@dataclass(frozen=True, slots=True)
class FileReference:
    holder: Json  # This has the `file_id`.
    part: Json
    spell: Callable[[Json, Media], Json]

    @property
    def file_id(self) -> str:
        return str(self.holder["file_id"])

    def inline(self, media: Media) -> None:
        del self.holder["file_id"]
        self.holder.pop("file_url", None)  # An id comes before a URL, and a URL would come before the data.
        self.holder.update(self.spell(self.part, with_detected_type(media)))


def _as_file(part: Json, media: Media) -> Json:
    return {"filename": media.name, "file_data": media.address}


def _as_image_url(part: Json, media: Media) -> Json:
    return {"image_url": media.address}


def _as_source(part: Json, media: Media) -> Json:
    return {"type": "base64", "media_type": media.mime, "data": media.data}


def _as_document(part: Json, media: Media) -> Json:
    """Claude takes only a PDF as base64, and any text as `text/plain`."""
    part["title"] = part.get("title") or media.name
    if is_pdf(media.data) or (text := text_in(media)) is None:
        return _as_source(part, media)
    return {"type": "text", "media_type": "text/plain", "data": text}


# For each type of part: its field that holds the id, if the part itself does not, and its inline form.
_PARTS: dict[str, tuple[str, Callable[[Json, Media], Json]]] = {
    "input_file": ("", _as_file),
    "input_image": ("", _as_image_url),
    "computer_screenshot": ("", _as_image_url),
    "file": ("file", _as_file),
    "image": ("source", _as_source),
    "document": ("source", _as_document),
    "image_generation": ("input_image_mask", _as_image_url),
}


def find_references(body: Json) -> list[FileReference]:
    """Arguments, schemas and metadata are not searched, since a `file_id` there is the client's own data."""
    found: list[FileReference] = []
    for name in ("messages", "input", "items", "tools"):
        if name in body:
            _search(body[name], found)
    if type(prompt := body.get("prompt")) is dict and type(variables := prompt.get("variables")) is dict:
        _search([*variables.values()], found)
    return found


def _search(value: Any, found: list[FileReference]) -> None:
    for part in value if type(value) is list else (value,):
        if type(part) is not dict:
            continue
        if type(kind := part.get("type")) is str and kind in _PARTS:
            field, spell = _PARTS[kind]
            if type(holder := part.get(field) if field else part) is dict:
                if holder.get("file_id"):
                    found.append(FileReference(holder, part, spell))
                _search(holder.get("content"), found)
        elif (
            kind != "text" and (inner := part.get("content") or part.get("output")) and type(inner) is not str
        ):
            _search(inner, found)
