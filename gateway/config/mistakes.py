"""Say what is wrong with a config, by the key's path, and never show a value: it may be a secret."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError


class ConfigError(Exception):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)


def suggest(word: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if close := get_close_matches(word, known, 1):
        return f"did you mean '{close[0]}'?"
    return f"expected one of {', '.join(known)}" if known else "none is configured"


def explain(error: ValidationError, root: type[BaseModel] | None = None, at: str = "") -> ConfigError:
    problems: dict[str, str] = {}
    for each in error.errors():
        keys = [key for key in each["loc"] if not (isinstance(key, str) and ("[" in key or key == "bool"))]
        path = at + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        problem = each["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if each["type"] == "extra_forbidden" and root:
            problem = f"unknown key; {suggest(str(keys[-1]), _keys_at(root, keys[:-1]))}"
        elif each["type"] == "missing":
            problem = "this key is required"
        elif each["type"] in ("model_type", "dict_type"):
            problem = "expected keys and values"
        problems.setdefault(path.lstrip("."), problem)
    return ConfigError(
        "", "\n".join(f"{path or 'the file'}: {problem}" for path, problem in problems.items())
    )


def _keys_at(root: type[BaseModel], path: Sequence[str | int]) -> Iterable[str]:
    kind: Any = root
    for key in path:
        kind = kind.model_fields[key].annotation if hasattr(kind, "model_fields") else get_args(kind)[-1]
    return getattr(kind, "model_fields", ())
