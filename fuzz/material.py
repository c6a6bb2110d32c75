"""What seeds and mutations are made of: the source's words, the tests' objects and recorded traffic."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from fuzz import ROOT
from translators.items import Json

_WORD = re.compile(r"[\w$:/.#-]{1,40}").fullmatch
_MAX_STRING = 120


@cache
def words() -> list[str]:
    """The translators' short string constants, among which is every field and type that they read."""
    constants = {node.value for node in _nodes("translators") if isinstance(node, ast.Constant)}
    return sorted(each for each in constants if isinstance(each, str) and _WORD(each))


@cache
def objects_in_tests() -> list[Json]:
    """The tests' dictionary literals, with a word in the place of whatever they compute."""
    found = [_literal(node) for node in _nodes("tests") if isinstance(node, ast.Dict)]
    return list({repr(each): each for each in found if each}.values())


def recorded(wire: str) -> Iterator[Json]:
    """The exchanges of one wire, if TURNGATE_CORPUS names a folder of recordings."""
    if corpus := os.environ.get("TURNGATE_CORPUS"):
        for file in sorted(Path(corpus, "recordings", wire).glob("*.json")):
            yield from orjson.loads(file.read_bytes())["exchanges"]


def shortened(value: Any) -> Any:
    """Long texts and files slow every run, and reach no more code than short ones."""
    if isinstance(value, dict):
        return {name: shortened(each) for name, each in value.items()}
    if isinstance(value, list):
        return [shortened(each) for each in (value if len(value) <= 24 else value[:12] + value[-12:])]
    return value[:_MAX_STRING] if isinstance(value, str) else value


def objects_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each)


def _nodes(folder: str) -> Iterator[ast.AST]:
    for file in sorted((ROOT / folder).rglob("*.py")):
        yield from ast.walk(ast.parse(file.read_bytes()))


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {str(_literal(key)): _literal(value) for key, value in pairs if key}
        case ast.List(elements) | ast.Tuple(elements):
            return [_literal(each) for each in elements if not isinstance(each, ast.Starred)]
        case ast.Constant(str(text)):
            return text.encode(errors="replace").decode()
        case ast.Constant(int() | float() | None as value) if abs(value or 0) < 2**63:
            return value
    return "look"
