"""Every route, and the ASGI application that serves them."""

import logging
from functools import cached_property, partial

from starlette.exceptions import HTTPException
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from gateway.admission.admission import TOKEN_COUNT, internal_error
from gateway.api import azure, catalog, conversations, embeddings, files, operations, stored, turns
from gateway.api.auth import Authenticator, Exposure
from gateway.api.batches import routes as batches
from gateway.api.endpoint import Endpoint, Guard, Handler
from gateway.api.exchange import Exchange
from gateway.api.relayed import relay
from gateway.runtime.process import Process
from translators.errors import Failure
from translators.relayed.routes import ROUTES as RELAYED
from translators.surfaces.registry import SURFACES
from translators.surfaces.surface import Surface

log = logging.getLogger("turngate")

KEYED: list[tuple[str, str, Handler]] = [
    ("GET", "/models", catalog.list_models),
    ("GET", "/models/{model:path}", catalog.get_model),
    ("GET", "/tools", catalog.list_tools),
    ("POST", "/files", files.upload),
    ("GET", "/files", files.list_files),
    ("GET", "/files/{id}", files.retrieve),
    ("GET", "/files/{id}/content", files.content),
    ("DELETE", "/files/{id}", files.delete),
    *batches.ROUTES,
    ("GET", "/responses/{id}", stored.retrieve),
    ("DELETE", "/responses/{id}", stored.delete),
    ("POST", "/responses/{id}/cancel", stored.cancel),
    ("GET", "/responses/{id}/input_items", stored.input_items),
    ("POST", "/conversations", conversations.create),
    ("GET", "/conversations", conversations.list_conversations),
    ("GET", "/conversations/{id}", conversations.retrieve),
    ("POST", "/conversations/{id}", conversations.update),
    ("DELETE", "/conversations/{id}", conversations.delete),
    ("GET", "/conversations/{id}/items", conversations.list_items),
    ("POST", "/conversations/{id}/items", conversations.add_items),
    ("GET", "/conversations/{id}/items/{item}", conversations.get_item),
    ("DELETE", "/conversations/{id}/items/{item}", conversations.delete_item),
]
OPEN: list[tuple[str, str, Handler]] = [
    ("GET", "/healthz", operations.health),
    ("GET", "/readyz", operations.readiness),
]


class Api:
    def __init__(self, process: Process, exposure: Exposure) -> None:
        auth = Authenticator(exposure)
        guarded: list[tuple[Guard | None, list[tuple[str, str, Handler]]]] = [
            (auth.identify, KEYED),
            (auth.identify_scraper, [("GET", "/metrics", operations.metrics)]),
            (None, OPEN),
        ]
        embed = Endpoint(process, embeddings.create, auth.identify, embeddings.KIND)
        routes = []
        for surface in (each for main in SURFACES for each in (main, *main.variants)):
            for path, serve, kind in (
                (surface.path, turns.run_turn, surface.name),
                (surface.count_path, turns.count_tokens, TOKEN_COUNT),
            ):
                endpoint = Endpoint(process, partial(serve, surface), auth.identify, kind)
                routes += [Route(path, endpoint, methods=["POST"])] if path else []
        routes.append(Route("/embeddings", embed, methods=["POST"]))
        for relayed in RELAYED:
            endpoint = Endpoint(process, partial(relay.serve, relayed), auth.identify, relayed.kind)
            routes.append(Route(relayed.path, endpoint, methods=["POST"]))
        # These have no parameters and carry nearly all traffic, so they skip the router's search.
        self._billable = {("POST", route.path): route.app for route in routes}
        for guard, table in guarded:
            for method, path, handler in table:
                routes.append(Route(path, Endpoint(process, handler, guard), methods=[method]))
        self._router = Router(routes, redirect_slashes=False, default=self._serve_admin)
        # A proxy may expose all of /openai/ to the public, so the operator's routes are not there.
        self._azure = azure.AzureRouter(
            route for route in routes if isinstance(route.app, Endpoint) and route.app.guard == auth.identify
        )
        self._process, self._auth = process, auth

    @cached_property
    def _admin_router(self) -> Router:
        from gateway.api.admin.table import admin_routes

        return Router(admin_routes(self._process, self._auth), redirect_slashes=False)

    async def _serve_admin(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._admin_router(scope, receive, send)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = scope["exchange"] = Exchange(scope, receive, send)
        path = scope["path"]
        scope["path"] = azure.plain_path(path)
        app = self._billable.get((scope["method"], scope["path"]), self._router)
        if path.startswith(azure.PREFIX):
            exchange.deployment, app = self._azure.take_deployment(scope), self._azure
        scope["app"] = self  # With an app in the scope, the router raises its 404s and 405s.
        if surface := _surface_of(exchange):
            exchange.speaks(surface)
        try:
            await app(scope, receive, send)
            return
        except Failure as error:
            failure = error.detached()
        except HTTPException as error:
            failure = _no_route(exchange, error, path)
        except Exception:
            log.exception("request %s failed", exchange.id)
            failure = internal_error()
        finally:
            del scope["exchange"]  # The exchange holds the scope, so this would be a reference cycle.
        if not exchange.started:
            await exchange.fail(failure)


def _surface_of(exchange: Exchange) -> Surface | None:
    """A surface owns the paths below its own, so that even a 404 there has its shape."""
    path = exchange.scope["path"]
    for surface in SURFACES:
        if path.startswith(surface.path) or (path and path == surface.count_path):
            return surface
        if surface.client_header in exchange.headers and path.startswith(("/models", "/files")):
            return surface
    return None


def _no_route(exchange: Exchange, error: HTTPException, path: str) -> Failure:
    if exchange.header("upgrade").lower() == "websocket":
        # On a 426 Codex falls back to HTTP at once, where any other status makes it retry.
        return Failure(426, "websocket_not_supported", "No WebSocket can be opened here. Use HTTP.")
    code = "unknown_url" if error.status_code == 404 else "method_not_allowed"
    failure = Failure(error.status_code, code, f"There is no route {exchange.scope['method']} {path[:200]}.")
    failure.headers |= {name.lower(): value for name, value in (error.headers or {}).items()}
    return failure
