"""What a caller may use."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gateway.config.grants import Grants, TeamGrants
from gateway.providers.catalog import Model
from gateway.store.file_streams import ID_PREFIX
from translators.errors import Failure, Invalid


@dataclass(frozen=True, slots=True)
class Team:
    name: str
    grants: TeamGrants


@dataclass(frozen=True, slots=True)
class Access:
    """A key, its grants and its team. Without keys, every caller has no name and may use anything."""

    name: str | None = None
    grants: Grants | None = None
    team: Team | None = None
    # These are the key's grants and its team's. A request must satisfy both.
    all_grants: tuple[TeamGrants, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        both = (self.grants, self.team.grants if self.team else None)
        object.__setattr__(self, "all_grants", tuple(filter(None, both)))

    @property
    def team_name(self) -> str | None:
        """This is known even if the key was refused before its team was found."""
        return self.grants.team if self.grants else None

    def allows_model(self, *names: str) -> bool:
        for grants in self.all_grants:
            if grants.models is not None and not _any_match(names, grants.models):
                return False
        return True

    def allows_server(self, label: str) -> bool:
        return all(each.tools is None or _any_match((label,), each.tools) for each in self.all_grants)

    def check_model(self, model: Model, param: str = "model") -> None:
        """A grant of an alias covers its targets. Any other name may also be granted as provider/model."""
        if not self.allows_model(model.name, *(() if model.alias else (model.routes[0].name,))):
            raise Failure(403, "model_not_allowed", f"This key may not use the model '{model.name}'.", param)

    def check_server(self, label: str) -> None:
        if not self.allows_server(label):
            raise Failure(
                403, "tool_not_allowed", f"This key may not use the tool server '{label[:100]}'.", "tools"
            )

    def allows_stored(self, stored: str) -> bool:
        return not self.grants or (".." not in stored and _any_match((stored,), self.grants.stored_ids))

    def check_stored(self, ids: list[str]) -> None:
        """Keys share the provider's account, so one must not reach what another stored there."""
        for stored in ids:
            if stored.startswith(ID_PREFIX):  # In a place that takes an inline file, it would be gone by now.
                problem = f"'{stored[:100]}' is the gateway's file, so it can be only a file or image part"
                raise Invalid("file_id", problem)
            if not self.allows_stored(stored):
                message = (
                    f"This key has no grant for '{stored[:100]}'. The operator can add it to stored_ids."
                )
                raise Failure(403, "stored_id_not_allowed", message)


def _any_match(names: tuple[str, ...], patterns: list[str]) -> bool:
    return any(name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns) for name in names)
