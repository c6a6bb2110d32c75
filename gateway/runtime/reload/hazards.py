"""The changes that a reload refuses, since a half-written or mistyped file is often valid."""

from gateway.accounts.keys import StoredKeys
from gateway.config.load import Setup
from gateway.config.schema import Config


async def find_hazard(serving: Setup, new: Setup, stored: StoredKeys) -> str:
    """Why the new config must not replace the one that serves, or an empty string."""
    before, after = serving.config, new.config
    if before.keys != after.keys or before.teams != after.teams:
        await stored.load()
    if before.keys and not (after.keys or stored.exist):
        return "keys: none would be left, here or in the store. Only a restart can open the gateway"
    if serving.endpoints and not new.endpoints:
        return "providers: none would be left. Only a restart can go back to the demo models"
    # The budget metric may name keys by now, and a series can't be taken back.
    if before.telemetry.metrics_token and not after.telemetry.metrics_token:
        return "telemetry.metrics_token: only a restart can remove it, and open /metrics"
    if stranded := _without_a_team(after, stored) - _without_a_team(before, stored):
        key, team = min(stranded)
        return f"teams: the key '{key}' would belong to '{team}', which is neither here nor in the store"
    return ""


def _without_a_team(config: Config, stored: StoredKeys) -> set[tuple[str, str]]:
    """Each active key whose team is unknown under this config, with that team's name."""
    keys = {access.name or "": access.grants for access in stored.by_hash.values()} | config.keys
    teams = {*config.teams, *stored.teams}
    return {
        (name, grants.team)
        for name, grants in keys.items()
        if grants and grants.team is not None and grants.team not in teams and not grants.expired
    }
