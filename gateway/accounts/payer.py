"""The accounts that a request counts against."""

from typing import NamedTuple

from gateway.accounts.access import Access
from gateway.config.grants import TeamGrants
from gateway.store.rows import Account


class Payer(NamedTuple):
    """A request's key, team and end user. Each is empty if there is none."""

    key: str
    team: str
    user: str

    def accounts(self) -> list[Account]:
        """Each one's spending is kept whether it has a budget or not, since it may be given one later."""
        found = [Account("key", self.key)]
        if self.team:
            found.append(Account("team", self.team))
        if self.user:
            found.append(Account("key", self.key, self.user))
        return found


def accounts_of(access: Access) -> list[tuple[Account, TeamGrants]]:
    """The key and its team, each with the grants that limit it."""
    found: list[tuple[Account, TeamGrants]] = []
    if access.grants:
        found.append((Account("key", access.name or ""), access.grants))
    if access.team:
        found.append((Account("team", access.team.name), access.team.grants))
    return found
