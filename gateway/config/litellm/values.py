"""Read the values of a LiteLLM config, which nothing has checked."""

import re
from typing import Any

from translators.items import Json


def with_references(value: Any, notes: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: with_references(each, notes) for key, each in value.items()}
    if isinstance(value, list):
        return [with_references(each, notes) for each in value]
    if not isinstance(value, str):
        return value
    if not value.startswith("os.environ/"):
        return value.replace("${", "$${")
    # With a secret manager, LiteLLM takes names that a variable can't have.
    name = value.removeprefix("os.environ/")
    variable = re.sub(r"\W|^(?=\d)", "_", name)
    if variable != name and (note := f"{value}: set the variable {variable} to its value") not in notes:
        notes.append(note)
    return f"${{{variable}}}"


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
