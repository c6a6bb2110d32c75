"""Mutate JSON by its structure. Nearly every change to its bytes would stop at the JSON parser."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from fuzz.inputs import CHOICES, split_input
from fuzz.material import objects_in, objects_in_tests, words
from translators.items import Json

_ODD_VALUES: list[Any] = [
    *(None, True, False, [], {}, [None], [[]], [{}], [""], {"": None}),
    *(0, 1, -1, 2, 0.5, 1024, 2**31, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63), 10**30, 1e308, -1e308),
    *("", " ", "\n", "\0", "é", "²", "\u2028", "\ud83d", "\ude00", "\\", '"', "%", "~", "9" * 5000),
    *("{", "{}", "[]", "null", "1e999", '{"a":NaN}', '{"a":"\\ud83d"}', '{"a":' * 300 + "1" + "}" * 300),
    *("data:", "data:;base64,", "data:image/png;base64,A", "data:text/plain,%ff", "http://[", "gs://", "="),
    *("#", "#/", "#/$defs/a", "#/properties", "(", "(?=a)", "a{99999999999}", "<think>", "</think>"),
]


class Mutator:
    """Most changes borrow from an object that has a field in common, so that the result is nearly valid."""

    def __init__(self, seeds: list[bytes], mutate_bytes: Callable[[bytes], bytes]) -> None:
        self._mutate_bytes = mutate_bytes
        self._random = Random()
        self._holders: defaultdict[str, list[Json]] = defaultdict(list)
        seeded = objects_in([json.loads(split_input(seed)[1]) for seed in seeds])
        for each in {repr(each): each for each in (*seeded, *objects_in_tests())}.values():
            for name in each:
                self._holders[name].append(each)

    def mutate(self, data: bytes, random: Random) -> bytes:
        self._random = random
        choices, text = split_input(data)
        if random.random() < 0.15:
            at = random.randrange(CHOICES)
            choices = choices[:at] + random.randbytes(1) + choices[at + 1 :]
        if random.random() < 0.97 and (changed := self._mutate_json(text)):
            return choices + changed.encode()
        return choices + self._mutate_bytes(text)

    def _mutate_json(self, text: bytes | str) -> str | None:
        with suppress(ValueError, RecursionError):
            root = [json.loads(text)]
            holder, key = self._random.choice(list(_places(root)))
            holder[key] = self._changed(key, holder[key])
            return json.dumps(root[0], separators=(",", ":"))
        return None

    def _changed(self, key: str | int, value: Any) -> Any:
        """A new value. Nothing is changed in place, since the parts that it borrows are shared."""
        roll = self._random.random()
        if roll < 0.25:
            return self._any_value()
        if roll < 0.45 and isinstance(key, str):
            return self._value_for(key)
        if isinstance(value, dict):
            return self._changed_object(value)
        if isinstance(value, list):
            return self._changed_array(value)
        return self._changed_string(value) if isinstance(value, str) else self._any_value()

    def _changed_object(self, value: Json) -> Json:
        random, relative = self._random, self._relative(value)
        name, borrowed = random.choice(list(value) or [""]), random.choice(list(relative))
        match random.randrange(10):
            case 0:
                return {key: each for key, each in value.items() if key != name}
            case 1:
                return relative
            case 2:
                return value | relative
            case 3 | 4:
                word = random.choice(words())
                return value | {word: self._value_for(word) if random.random() < 0.6 else self._any_value()}
            case 5:
                return self._nested(value)
        return value | {borrowed: relative[borrowed]}

    def _nested(self, value: Json) -> Json:
        """The object inside itself, at times nearly as deep as a body may be."""
        name, in_array = self._random.choice(list(value) or [""]), self._random.random() < 0.5
        inner = value
        for _ in range(self._random.choice((1, 1, 1, 2, 30, 60, 120))):
            inner = value | {name: [inner] if in_array else inner}
        return inner

    def _changed_array(self, values: list[Any]) -> list[Any]:
        random = self._random
        at = random.randint(0, len(values))
        before, after = values[:at], values[at:]
        sibling = random.choice(values or [{}])
        match random.randrange(6):
            case 0:
                return before + after[1:]
            case 1:
                return after + before
            case 2:
                return before + [sibling] * random.choice((1, 1, 1, 2, 30)) + after
        return [*before, self._relative(sibling) if isinstance(sibling, dict) else self._any_value(), *after]

    def _changed_string(self, text: str) -> str:
        # A call's arguments are JSON inside a string.
        if text.startswith("{") and (changed := self._mutate_json(text)):
            return changed
        if self._random.random() < 0.5:
            return self._mutate_bytes(text.encode(errors="replace")).decode(errors="replace")
        at = self._random.randint(0, len(text))
        return text[:at] + str(self._any_value()) * self._random.choice((0, 1, 1, 1, 500)) + text[at:]

    def _relative(self, value: Json) -> Json:
        known = [name for name in value if name in self._holders] or ["type"]
        return self._random.choice(self._holders[self._random.choice(known)])

    def _value_for(self, name: str) -> Any:
        holders = self._holders.get(name)
        return self._random.choice(holders)[name] if holders else self._any_value()

    def _any_value(self) -> Any:
        return self._random.choice(_ODD_VALUES if self._random.random() < 0.75 else words())


def _places(holder: Any) -> Iterator[tuple[Any, str | int]]:
    """Every value below an object or an array, as its holder and its key there."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
