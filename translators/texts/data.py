"""Rewrite the texts in free-form JSON, such as a call's arguments, and in files."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from translators.fit.file_contents import is_pdf, plain_base64, text_in
from translators.items import Media, parse_arguments

Author = Literal["client", "model", "tool"]
Change = Callable[[Author, str], str]

# A tool would not know its own parameters by other names, and a short number says nothing of anyone.
_is_parameter = re.compile(r"[A-Za-z_$-][\w$-]*", re.ASCII).fullmatch
_LONG_NUMBER = 7
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|-?\d[\d.eE+-]*+')


def rewrite_data(value: Any, author: Author, change: Change) -> Any:
    """A long number that is changed becomes a string."""
    if isinstance(value, str):
        return change(author, value)
    if isinstance(value, list):
        return [rewrite_data(each, author, change) for each in value]
    if isinstance(value, dict):
        return {
            name if _is_parameter(name) else change(author, name): rewrite_data(each, author, change)
            for name, each in value.items()
        }
    if isinstance(value, int | float) and len(digits := str(value)) >= _LONG_NUMBER:
        return value if (changed := change(author, digits)) == digits else changed
    return value


def rewrite_arguments(arguments: str, author: Author, change: Change) -> str:
    """The JSON is edited in place, which keeps its spacing and misses no value of a repeated key."""
    if parse_arguments(arguments) is None:
        return change(author, arguments)

    def token(found: re.Match[str]) -> str:
        value, colon = json.loads(found[1] or found[0]), found[2] or ""
        changed = value if colon and _is_parameter(value) else rewrite_data(value, author, change)
        return found[0] if changed == value else json.dumps(changed, ensure_ascii=False) + colon

    return _JSON_TOKEN.sub(token, arguments)


def rewrite_file(data: str, mime: str, author: Author, change: Change) -> str:
    """`data` is base64 or a data URL. Its bytes say whether it is text, since its label may be wrong."""
    head, payload = "", data
    if data.startswith("data:"):
        head, _, payload = data.partition(",")
        if not head.endswith(";base64"):
            head, payload = f"{head};base64", b64encode(unquote_to_bytes(payload)).decode()
        head, mime = f"{head},", head[5:].partition(";")[0].lower() or mime
    media = Media(mime, plain_base64(payload))
    if not media.data:  # It is not base64 after all.
        return change(author, data)
    if media.kind != "text" and is_pdf(media.data):
        return data
    if (text := text_in(media)) is None and media.kind == "text":
        text = b64decode(media.data).decode("latin-1")
    if text is None or (changed := change(author, text)) == text:
        return data
    return head + b64encode(changed.encode() or b"\n").decode()  # An empty file would be refused.
