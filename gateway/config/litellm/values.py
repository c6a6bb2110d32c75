"""Read the values of a LiteLLM config, which nothing has checked."""

import re
from typing import Any

from translators.items import Json


def with_references(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_references(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(with_references, value)]
    if isinstance(value, str):
        return re.sub(r"^os\.environ/(\w+)$", r"${\1}", value.replace("${", "$${"))
    return value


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
