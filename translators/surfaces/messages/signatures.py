"""Carry another provider's reasoning in a thinking block, and tell what we made from what Claude did.

Our signature is "tg1.", the base64 of the reasoning's form and origin, ".", and the provider's own signature.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import astuple

import orjson

from translators.items import Origin, Reasoning
from translators.json_text import loads

MARK = "tg1."
SEARCH_ID = "srvtoolu_tg1_"  # This begins the id of another provider's web search.
DIALECT = Origin("", "anthropic", "")  # What a client wrote, or got from Claude, names no provider or model.


def write_signature(item: Reasoning) -> str:
    label = [item.form, *astuple(item.origin)] if item.origin else []
    return f"{MARK}{urlsafe_b64encode(orjson.dumps(label)).decode()}.{item.signature}"


def read_signature(text: str, signature: str) -> Reasoning:
    """Reasoning whose label can't be read has no origin, so it goes back to no provider as signed."""
    label, _, own = signature.removeprefix(MARK).partition(".")
    try:
        form, *origin = map(str, loads(urlsafe_b64decode(label)))
        return Reasoning(text, own, form, Origin(*origin))
    except (ValueError, TypeError):
        return Reasoning(text)
