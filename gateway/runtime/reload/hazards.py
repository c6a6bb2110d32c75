"""The changes that a reload refuses, since a half-written or mistyped file is often valid."""

from gateway.accounts.keys import StoredKeys
from gateway.config.load import Setup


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
    if stranded := stored.keys_without_a_team(after) - stored.keys_without_a_team(before):
        key, team = min(stranded)
        return f"teams: the key '{key}' would belong to '{team}', which is neither here nor in the store"
    return ""
