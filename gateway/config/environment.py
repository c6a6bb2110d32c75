"""The variables that `.env` files add to the environment."""

from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values
from dotenv.variables import parse_variables

from gateway.config.errors import ConfigError


def dotenv_variables(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Read `.env` from this folder and from the working directory. What `env` has takes precedence."""
    known = dict(env)
    for file in dict.fromkeys((folder / ".env", Path.cwd() / ".env")):
        try:
            # The library would fill in references from `os.environ`, which holds an earlier read's values.
            written = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ConfigError("", f"{file} can't be read as UTF-8 text ({type(error).__name__})") from None
        for name, value in written.items():
            if value is not None:
                known.setdefault(name, "".join(part.resolve(known) for part in parse_variables(value)))
    return {name: value for name, value in known.items() if name not in env}
