"""The routes of the admin API and of the console. They load at the first request for one."""

from starlette.routing import Route

from gateway.api import console
from gateway.api.admin.operation import Role
from gateway.api.admin.routes import OPERATIONS
from gateway.api.auth import Authenticator
from gateway.api.endpoint import Endpoint, Handler
from gateway.runtime.process import Process

_CONSOLE_DATA: list[tuple[str, Handler]] = [
    ("/console/api/about", console.about),
    ("/console/api/turns", console.list_turns),
    ("/console/api/turns/{id}", console.get_turn),
    ("/console/api/usage", console.usage),
    ("/console/api/targets", console.targets),
]
# The page holds no data, and asks for a key.
_CONSOLE_FILES: list[tuple[str, Handler]] = [("/console", console.page), ("/console/{name}", console.file)]


def admin_routes(process: Process, auth: Authenticator) -> list[Route]:
    routes = [
        Route(path, Endpoint(process, handler, guard), methods=["GET"])
        for guard, table in ((auth.identify_admin, _CONSOLE_DATA), (None, _CONSOLE_FILES))
        for path, handler in table
    ]
    guards = {Role.KEY: auth.identify, Role.ADMIN: auth.identify_admin, Role.MANAGE: auth.identify_manager}
    for each in OPERATIONS:
        endpoint = Endpoint(process, each.serve, guards[each.role])
        routes.append(Route(each.path.removeprefix("/v1"), endpoint, methods=[each.method]))
    return routes
