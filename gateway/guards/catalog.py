"""The guards of one version of the config."""

from collections.abc import Iterable

from gateway.config.schema import Config
from gateway.guards.function import GuardFunction, load_guard
from gateway.guards.memo import Memo
from translators.errors import Failure


class GuardCatalog:
    def __init__(self, config: Config) -> None:
        self._guards = {name: load_guard(name, guard) for name, guard in config.guards.items()}
        self.memo = Memo()

    def functions(self, names: Iterable[str]) -> list[GuardFunction]:
        """They run in the config's order, so that a text comes out the same however they were attached."""
        wanted = set(names)
        if gone := sorted(wanted - self._guards.keys()):
            message = f"This key needs the guard '{gone[0]}', which is not in the gateway's config."
            raise Failure(403, "guard_not_found", message)
        return [function for name, guard in self._guards.items() if name in wanted for function in guard]
