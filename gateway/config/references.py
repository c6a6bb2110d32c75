"""Check the names in a key's or a team's grants, wherever the grants were written."""

from gateway.config.errors import ConfigError, suggest
from gateway.config.grants import TeamGrants
from gateway.config.schema import Config


def check_grants(grants: TeamGrants, config: Config, at: str = "") -> None:
    """With `mcp_urls`, a request chooses its own server's label, so any label may be granted."""
    for label in grants.tools or ():
        if label not in config.tools and not config.mcp_urls and "*" not in label:
            raise ConfigError(f"{at}tools", f"unknown tool server '{label}'; {suggest(label, config.tools)}")
    check_guards(grants.guards, config, at)


def check_guards(names: list[str], config: Config, at: str) -> None:
    for name in names:
        if name not in config.guards:
            raise ConfigError(f"{at}guards", f"unknown guard '{name}'; {suggest(name, config.guards)}")
