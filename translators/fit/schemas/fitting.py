"""The one pass over a schema: normalise it, then narrow it to what a profile takes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import orjson

from translators.fit.profiles import Profile
from translators.fit.schemas.grammars import Inexpressible, count_properties, for_claude, for_openai
from translators.fit.schemas.loosen import move
from translators.fit.schemas.names import plain_names
from translators.fit.schemas.narrow import narrow, with_items
from translators.fit.schemas.nodes import rewrite, without
from translators.fit.schemas.normalise import normalise
from translators.fit.schemas.root import MAX_INHERITED, CrowdedRoot, EndlessRoot, object_root, only_objects
from translators.items import Json
from translators.json_text import loads_exact

# An "answer" is an output format's schema when a tool stands in for the format.
Use = Literal["tool", "answer", "format"]

_GRAMMARS = {"claude": for_claude, "object_root": for_openai}
_CACHE_BYTES = 8_000_000
_ENTRY_BYTES = 1000  # Roughly what an entry costs beside its text.


class Unusable(Exception):
    """No rewrite can save the schema. The message completes "a schema that"."""


class Dialect(NamedTuple):
    """The fields of a profile that decide how one schema is rewritten."""

    schemas: str
    refused_keywords: tuple[str, ...]
    lookaround: bool
    bare_containers: bool
    property_names: str

    @classmethod
    def of(cls, profile: Profile) -> "Dialect":
        return cls(*[getattr(profile, name) for name in cls._fields])


@dataclass(slots=True)
class Fitted:
    """What became of a schema. Requests share it, so nothing in it may be changed."""

    schema: Json | None = None  # This is None if the schema can be sent as it came.
    aliases: dict[str, str] = field(default_factory=dict)  # The names that are sent, by the real ones.
    unreadable: dict[str, None] = field(default_factory=dict)  # Keywords whose values mean nothing.
    moved: dict[str, None] = field(default_factory=dict)  # Keywords that no longer hold as they did.
    merged: bool = False  # The root accepts more, now that it is one object.
    inexpressible: str = ""  # What the model can't enforce, if it was asked to. The schema is then loose.
    optional: int = 0  # This and `unions` count properties, in an enforced schema only.
    unions: int = 0


class _Cache:
    """Agents send the same tools with every request. When the cache is full it starts again."""

    def __init__(self) -> None:
        self.entries: dict[tuple[bytes, Use, bool, Dialect], Fitted] = {}
        self._size = 0

    def add(self, key: tuple[bytes, Use, bool, Dialect], fitted: Fitted) -> None:
        size = len(key[0]) + _ENTRY_BYTES
        if size > _CACHE_BYTES // 8:
            return
        if self._size + size > _CACHE_BYTES:
            self.entries, self._size = {}, 0
        self.entries[key] = fitted
        self._size += size


_cache = _Cache()


def fit_schema(schema: Json, use: Use, enforced: bool, dialect: Dialect) -> Fitted:
    try:
        text = orjson.dumps(schema)
        if (fitted := _cache.entries.get((text, use, enforced, dialect))) is None:
            fitted = _fit(loads_exact(text), use, enforced, dialect)
            # orjson's result keeps the spare room of its buffer, so the cache gets a copy.
            _cache.add((bytes(memoryview(text)), use, enforced, dialect), fitted)
    except EndlessRoot:
        raise Unusable("refers to itself at its root") from None
    except CrowdedRoot:
        raise Unusable(f"has over {MAX_INHERITED:,} required properties in its root's variants") from None
    except (RecursionError, orjson.JSONEncodeError):
        raise Unusable("is nested too deeply") from None
    return fitted


def _fit(original: Json, use: Use, enforced: bool, dialect: Dialect) -> Fitted:
    out = Fitted()
    normal, respelt = normalise(original, out.unreadable)
    schema = _fit_root(normal, use, enforced, dialect, out)
    schema = narrow(schema, dialect.refused_keywords, dialect.lookaround, out.moved)
    if not dialect.bare_containers:
        schema = with_items(schema)
        if use != "format" and "properties" not in schema:
            schema = {**schema, "properties": {}}
    if enforced and (grammar := _GRAMMARS.get(dialect.schemas)):
        try:
            moved: dict[str, None] = {}
            schema = grammar(schema, moved)
            out.moved |= moved
            respelt |= normal is not original  # A grammar follows only references to top-level definitions.
        except Inexpressible as what:
            out.inexpressible = str(what)
    if enforced:
        out.optional, out.unions = count_properties(schema)
    if respelt or schema != normal:
        out.schema = rewrite(schema, _without_draft)
    return out


def _fit_root(schema: Json, use: Use, enforced: bool, dialect: Dialect, out: Fitted) -> Json:
    plain = dialect.property_names == "plain"
    if use == "format":
        needs_object = dialect.schemas == "object_root" and enforced and only_objects(schema)
    else:
        needs_object = use == "answer" or plain or dialect.schemas != "full" or schema.get("type") != "object"
    if needs_object:
        schema, out.merged = object_root(schema)
    if use != "format" and dialect.schemas == "object_root":
        schema = move(schema, ("enum", "const", "not"), out.moved)
    if use != "format" and plain:
        schema, out.aliases = plain_names(schema, out.moved)
    return schema


def _without_draft(node: Json) -> Json:
    """A rewritten schema is in 2020-12, whichever draft it named."""
    return without(node, ("$schema",)) if "$schema" in node else node
