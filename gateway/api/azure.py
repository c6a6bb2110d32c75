"""Azure OpenAI's paths, which are the clients' routes under another prefix. `api-version` changes nothing."""

import re
from collections.abc import Iterable

from starlette.routing import Match, Route, Router
from starlette.types import Scope

PREFIX = "/openai/"
_DEPLOYMENTS = "/deployments/"
_MAX_NAME = 512


def plain_path(path: str) -> str:
    """A path without its prefix. Clients may leave the version out, and Azure's put `/openai` first."""
    if path.startswith(PREFIX):
        path = path[len(PREFIX) - 1 :]
    return path.removeprefix("/v1").rstrip("/")


class AzureRouter(Router):
    def __init__(self, routes: Iterable[Route]) -> None:
        super().__init__(list(routes), redirect_slashes=False)

    def take_deployment(self, scope: Scope) -> str | None:
        """Take `/deployments/NAME` off the scope's path, and return the name.

        A name such as `provider/model` has slashes of its own, so it ends where a route begins.
        """
        if not scope["path"].startswith(_DEPLOYMENTS):
            return None
        rest: str = scope["path"].removeprefix(_DEPLOYMENTS)
        for slash in re.finditer("(?<=[^/])/", rest[:_MAX_NAME]):
            shorter = {**scope, "path": rest[slash.start() :]}
            if any(route.matches(shorter)[0] is Match.FULL for route in self.routes):
                scope["path"] = shorter["path"]
                return rest[: slash.start()]
        return None
