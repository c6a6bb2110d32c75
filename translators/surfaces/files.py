"""Read the images, sounds and documents in a request."""

import mimetypes
import re
from base64 import b64encode
from urllib.parse import unquote, unquote_to_bytes

from translators.errors import Invalid
from translators.items import Json, Media
from translators.surfaces.fields import get, need
from translators.surfaces.request import ClientRequest

_TYPES = mimetypes.MimeTypes()  # This ignores the system's table, so that every machine agrees.
for _suffix, _mime in {
    ".webp": "image/webp",
    ".md": "text/markdown",
    ".yaml": "text/yaml",
    ".wav": "audio/wav",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}.items():
    _TYPES.add_type(_mime, _suffix)
# A file's bytes show whether it is text, but of a file that is given by URL only the name is known.
_SOURCE = (
    "cc cpp cs dart go hpp ini ipynb java jsonl jsx kt log lua rb rs scala sql swift toml ts tsx vue yml"
)
for _suffix in _SOURCE.split():
    _TYPES.add_type("text/plain", f".{_suffix}")
_UNTYPED = "application/octet-stream"
_MIME_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_BUCKETS = ("gs://", "s3://")
_GEMINI_FILE = re.compile(r"https?:/+[^/?#]*generativelanguage\.googleapis\.com", re.IGNORECASE).match


def from_address(request: ClientRequest, holder: Json, field: str, default: str, name: str = "") -> Media:
    """Read a file that is given by an http(s), bucket or `data:` URL. `default` is its likely MIME type."""
    address = need(holder, field, str)
    if address.startswith("data:"):
        head, comma, data = address.partition(",")
        if not (comma and data):
            raise Invalid(field, "must be a data URL with content, as in data:image/png;base64,...")
        if not head.endswith(";base64"):
            data = b64encode(unquote_to_bytes(data)).decode()
        mime = head[5:].partition(";")[0].lower()
        mime = type_of_file(mime, name, _UNTYPED if default == "application/pdf" else default)
        return Media(mime, data, name=name)
    if not address.startswith(("http://", "https://", *_BUCKETS)):
        raise Invalid(field, "must be an http(s) URL or a data URL")
    if address.startswith(_BUCKETS) or _GEMINI_FILE(address) or _GEMINI_FILE(unquote(address)):
        request.stored_ids.append(address)
    mime = _guess(name or re.split("[?#]", address)[0], default)
    if default != "application/pdf" and mime.partition("/")[0] != default.partition("/")[0]:
        mime = default
    return Media(mime, url=address, name=name)


def type_of_file(declared: str, name: str, default: str = _UNTYPED) -> str:
    if declared in ("", _UNTYPED):
        declared = _guess(name, default)
    elif declared == "application/vnd.ms-excel":  # Browsers on Windows give this type to CSV files.
        declared = _guess(name, declared)
    return _MIME_ALIASES.get(declared, declared)


def from_id(request: ClientRequest, file_id: str, mime: str) -> Media:
    request.stored_ids.append(file_id)
    return Media(mime, file_id=file_id)


def read_file(request: ClientRequest, file: Json) -> Media:
    name = get(file, "filename", str) or ""
    if file_id := get(file, "file_id", str):
        return from_id(request, file_id, "application/pdf")
    field = "file_url" if file.get("file_url") else "file_data"
    if field == "file_data" and ":" not in (data := need(file, field, str))[:8]:
        return Media(_guess(name, _UNTYPED), data, name=name)  # The data is bare base64, not a URL.
    return from_address(request, file, field, "application/pdf", name)


def read_audio(audio: Json) -> Media:
    mime = f"audio/{need(audio, 'format', str)}"
    return Media(_MIME_ALIASES.get(mime, mime), need(audio, "data", str))


def _guess(name: str, default: str) -> str:
    return _TYPES.types_map[True].get("." + name.rpartition(".")[2].lower(), default)
