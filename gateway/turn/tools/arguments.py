"""Check what a model wrote before a tool sees it."""

import json
import re
from functools import lru_cache, partial
from typing import Any

import orjson

from gateway.tools.threads import Threads
from translators.fit.schemas.loosen import loosen
from translators.fit.schemas.nodes import DEFINITIONS, rewrite, types_of, without
from translators.fit.schemas.normalise import normalise
from translators.items import Json
from translators.json_text import loads, loads_exact, whole_characters
from translators.transcript.rounds import head_and_tail

_MAX_STRING_LAYERS = 4  # A stringified value can hold others.
_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]").search
CHECK_SECONDS = 1.0  # A check may take this much CPU.
_QUICK_SECONDS = 0.002  # Nearly every check ends within this, which spares it the cost of a thread.

_Repair = tuple[list[str | int], Any]  # The path of a string, and the value that it spells.


class BadArguments(Exception):
    """The message is for the model."""


class SlowCheck(BadArguments):
    """The check was stopped, so the arguments may be good or bad."""


async def checked_aside(arguments: str, schema: Json, threads: Threads) -> Json:
    """Like `checked`, but a check that would hold up the event loop is run in a thread."""
    try:
        return checked(arguments, schema, _QUICK_SECONDS)
    except SlowCheck:
        return await threads.run(partial(checked, arguments, schema, CHECK_SECONDS), lambda: None)


def checked(arguments: str, schema: Json, seconds: float = CHECK_SECONDS) -> Json:
    """The arguments as plain Python values, with exact integers."""
    quoted = head_and_tail(arguments, 2000)
    parsed = _parse(arguments or "{}")
    if isinstance(parsed, str):
        parsed = _parse(parsed)
    if not isinstance(parsed, dict):
        raise BadArguments(f"The tool did not run: its arguments must be a JSON object. You sent: {quoted}")
    try:
        problem = _problem(parsed, schema, seconds)
    except TimeoutError:
        raise SlowCheck(
            f"The tool did not run: checking its arguments against its schema took over {seconds:g} s. "
            f"Send shorter or simpler ones, and mind the schema's patterns. You sent: {quoted}"
        ) from None
    if problem:
        raise BadArguments(f"The tool did not run: {problem}. You sent: {quoted}")
    return parsed


def _parse(text: str) -> Any:
    """The value, or None if the text is not JSON."""
    try:
        data = text.encode()
        loads(data)  # Unlike `json`, this refuses NaN and numbers that would become infinite.
        return json.loads(whole_characters(data))
    except (ValueError, RecursionError):
        return None


def _problem(arguments: Json, schema: Json, seconds: float) -> str:
    """What is wrong with the arguments, once their stringified arrays and objects are parsed in place."""
    from jsonschema.exceptions import best_match  # It is slow to import, and many gateways run no tools.

    from gateway.turn.tools.validator import allow

    try:
        validator = _validator(orjson.dumps(schema))
        allow(seconds)
        errors = list(validator.iter_errors(arguments))
        for _ in range(_MAX_STRING_LAYERS):
            if not (repairs := [repair for error in errors for repair in _repairs(error)]):
                break
            for (*parents, last), value in repairs:
                holder: Any = arguments
                for key in parents:
                    holder = holder[key]
                holder[last] = value
            errors = list(validator.iter_errors(arguments))
        error = best_match(errors)
    except TimeoutError:
        raise
    except Exception:
        return ""  # The schema is broken, so the tool must check its own arguments.
    if error is None:
        return ""
    return f"{head_and_tail(error.message, 500)} (at {error.json_path})"


def _repairs(error: Any) -> list[_Repair]:
    """The strings to parse so that this error goes away. There are none if parsing would not help."""
    if error.validator == "type" and isinstance(error.instance, str):
        value = _parse(error.instance)
        kind = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else ""
        return [(list(error.absolute_path), value)] if kind in types_of(error.schema) else []
    # A union is repaired for one variant only, since another may want the same string as it is.
    variants: dict[int, list[list[_Repair]]] = {}
    for inner in error.context:
        variants.setdefault(next(iter(inner.relative_schema_path), -1), []).append(_repairs(inner))
    mended = next((each for each in variants.values() if all(each)), [])
    return [repair for repairs in mended for repair in repairs]


@lru_cache(1024)
def _validator(schema_json: bytes) -> Any:
    from referencing import Registry

    from gateway.turn.tools.validator import Validator

    original = loads_exact(schema_json)
    old_draft = "/draft-0" in str(original.get("$schema"))

    def as_declared(node: Json) -> Json:
        if old_draft and "$ref" in node:  # Those drafts ignore whatever stands beside a reference.
            return {key: node[key] for key in ("$ref", *DEFINITIONS) if key in node}
        return without(node, ("$schema",))  # It would make jsonschema switch to a validator of its own.

    def unchecked(node: Json) -> list[str]:
        # For this keyword jsonschema matches `patternProperties` with `re`, which no deadline can stop.
        unstoppable = "unevaluatedProperties" in node and b'"patternProperties"' in schema_json
        return _foreign_patterns(node) + (["unevaluatedProperties"] if unstoppable else [])

    schema = loosen(rewrite(normalise(original, {})[0], as_declared), unchecked, {})
    # An empty registry, or a remote reference would be fetched.
    return Validator(json.loads(orjson.dumps(schema)), registry=Registry())


def _foreign_patterns(node: Json) -> list[str]:
    """The keywords with a regular expression that Python can't read. The rest of the schema still holds."""
    patterns = {"pattern": [node.get("pattern", "")], "patternProperties": node.get("patternProperties", ())}
    return [key for key, each in patterns.items() if not all(map(_compiles, each))]


def _compiles(pattern: str) -> bool:
    if _POSIX_CLASS(pattern):  # Go and Rust have these. Python compiles one, but to another meaning.
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
