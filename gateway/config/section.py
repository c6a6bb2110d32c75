"""What every section of the config shares: its base class, and the types of its values."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

_ALL_OR_NONE = dict.fromkeys(("always", "all", "true", "yes"), True)
_ALL_OR_NONE |= dict.fromkeys(("never", "false", "no"), False)


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected an address that starts with http:// or https://")
    return url


def _header_value(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[ -~]*", value := value.strip()):
        raise ValueError("expected one line of ASCII, since it is sent in an HTTP header")
    return value


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    if not (path := folder / path.expanduser()).is_file():
        raise ValueError(f"expected a file, and there is none at {path}")
    return path


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _all_or_some(value: Any) -> Any:
    return _ALL_OR_NONE.get(value.strip().lower(), [value]) if isinstance(value, str) else value


Address = Annotated[str, AfterValidator(_address)]
Secret = Annotated[SecretStr, BeforeValidator(_header_value)]
Headers = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Secret]
File = Annotated[Path, AfterValidator(_beside_config)]
Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Some = Annotated[
    Annotated[bool | list[str], Field(union_mode="left_to_right")],
    BeforeValidator(_all_or_some, json_schema_input_type=bool | str | list[str]),
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Positive
Days = Positive | None
Count = Annotated[int, Field(gt=0)]
Dollars = NonNegative


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,  # Most sections are only ever validated as part of the whole config.
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        """YAML reads a heading with nothing under it as null."""
        if not isinstance(data, dict):
            return {} if data is None else data
        sections = {name for name, field in cls.model_fields.items() if field.default_factory}
        return {key: value for key, value in data.items() if value is not None or key not in sections}
