"""Signed reasoning as `reasoning_details`, in OpenRouter's shape. The entry's `id` holds its origin."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

import orjson

from translators.items import Json, Origin, Reasoning
from translators.json_text import loads
from translators.surfaces.fields import get

_ID_PREFIX = "tg1."


def write_detail(item: Reasoning, index: int) -> Json:
    assert item.origin
    origin = item.origin
    label = orjson.dumps([item.form, origin.provider, origin.wire, origin.model, origin.prefix])
    common = {"id": _ID_PREFIX + urlsafe_b64encode(label).decode(), "format": "unknown", "index": index}
    if item.text:
        return {"type": "reasoning.text", "text": item.text, "signature": item.signature, **common}
    return {"type": "reasoning.encrypted", "data": item.signature, **common}


def read_detail(detail: Json) -> Reasoning:
    """An entry that is not ours has no origin, so it goes back to no provider."""
    text = get(detail, "text", str) or get(detail, "summary", str) or ""
    signature = get(detail, "signature", str) or get(detail, "data", str) or ""
    try:
        form, *origin = map(str, loads(urlsafe_b64decode(detail["id"].removeprefix(_ID_PREFIX))))
        return Reasoning(text, signature, form, Origin(*origin))
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reasoning(text, signature)
