"""Read the values of a LiteLLM config, which nothing has checked."""

import re
from collections.abc import Callable
from typing import Any

from translators.items import Json

_REFERENCE = "os.environ/"
_ILLEGAL = re.compile(r"\W|^(?=\d)")


def with_references(source: Json, notes: list[str]) -> Json:
    """Write each `os.environ/NAME` as `${NAME}`, and escape any other text that would be read as one."""
    texts: list[str] = []
    _with_texts(source, texts.append)
    variables = _variables([text.removeprefix(_REFERENCE) for text in texts if text.startswith(_REFERENCE)])
    for name, variable in variables.items():
        if variable != name:
            notes.append(f"{_REFERENCE}{name}: set the variable {variable} to its value")
    references = {_REFERENCE + name: f"${{{variable}}}" for name, variable in variables.items()}
    written: Json = _with_texts(source, lambda text: references.get(text) or text.replace("${", "$${"))
    return written


def _with_texts(value: Any, change: Callable[[str], object]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _variables(names: list[str]) -> dict[str, str]:
    """With a secret manager, LiteLLM takes names that a variable can't have. No two may share a variable."""
    variables = {name: name for name in names if not _ILLEGAL.search(name)}
    for name in names:
        if name not in variables:
            # The prefix keeps it apart from the variables that providers read without being told to.
            variable = f"SECRET_{_ILLEGAL.sub('_', name)}"
            while variable in variables.values():
                variable += "_"
            variables[name] = variable
    return variables


def section(holder: Json, name: str) -> Json:
    section = holder.get(name)
    return section if isinstance(section, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def number(value: Any) -> float | None:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        return None
    return int(parsed) if parsed.is_integer() else parsed
