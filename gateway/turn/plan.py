"""Check a request against the config and its key, before anything is spent on it."""

from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from gateway.accounts.access import Access
from gateway.accounts.meter import Meter
from gateway.config.schema import TurnConfig
from gateway.providers.caller import Terms
from gateway.providers.catalog import Model, Route
from gateway.store.rows import Owner, new_token
from gateway.tools.base import ToolContext
from gateway.turn.earlier import Earlier
from gateway.turn.services import Services
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.ask import Ask, ServerAsk

_MAX_FALLBACKS = 10
_OPERATORS_ONLY = ("before_step", "tool_failures_mode")
_TIMEOUTS = frozenset(("request_timeout", "idle_timeout", "first_output_timeout"))
_MIN_HEARTBEAT = 0.05


@dataclass(slots=True)
class Plan:
    ask: Ask
    access: Access
    model: Model
    routes: list[Route]
    limits: TurnConfig
    servers: list[ServerAsk]
    earlier: Earlier
    token: str  # random, and part of every id that the turn makes
    stores: bool  # the response is stored
    recalls: bool  # what the client will drop is saved for recall
    meter: Meter
    request_id: str
    received: float  # on the event loop's clock
    new_input: list[Json] = field(default_factory=list)  # the request's own items, to be stored
    new_system: list[Json] = field(default_factory=list)  # a conversation's system prompt, if it has changed

    @property
    def owner(self) -> Owner:
        return Owner(self.access.name or "", self.ask.user or "")

    @property
    def conversation_id(self) -> str | None:
        return self.earlier.conversation.id if self.earlier.conversation else None

    @property
    def context(self) -> ToolContext:
        return ToolContext(self.access.name, self.ask.user, self.conversation_id)

    @property
    def background(self) -> bool:
        return self.stores and bool(self.ask.body.get("background"))

    @property
    def streams(self) -> bool:
        return self.ask.stream or self.background

    @property
    def terms(self) -> Terms:
        ask = self.ask
        stored = None if ask.store is False else self.stores or self.earlier.conversation is not None
        followed = self.background and ask.body.get("provider_stream") is None  # by a stream, at any time
        return Terms(
            self.routes,
            self.limits,
            ask.provider_stream or followed,
            stored,
            self.meter,
            _TIMEOUTS.isdisjoint(ask.limits),
        )

    @property
    def client_carries(self) -> bool:
        """Hidden rounds go to the client, sealed, since nothing here will have them."""
        by_id = self.stores and (self.earlier.previous_id or self.earlier.conversation)
        return self.ask.surface == "responses" and not (self.recalls or by_id)

    @property
    def keeps_rounds(self) -> bool:
        return self.recalls or self.ask.surface == "responses" or self.earlier.conversation is not None


def plan_turn(
    ask: Ask, access: Access, earlier: Earlier, services: Services, request_id: str, received: float
) -> Plan:
    model = services.catalog.resolve(ask.model, ask.surface)
    access.check_model(model)
    models, routes = [model], list(model.routes)
    if len(ask.fallbacks) > _MAX_FALLBACKS:
        raise Invalid("models", f"can name at most {_MAX_FALLBACKS}")
    for name in ask.fallbacks:
        fallback = services.catalog.resolve(name, ask.surface)
        access.check_model(fallback, "models")
        models.append(fallback)
        routes += [route for route in fallback.routes if all(route.name != other.name for other in routes)]
    if ask.stored_ids:
        access.check_stored(ask.stored_ids)
    servers = _servers(ask, model, access, services) if ask.servers or model.tools else []
    limits = _lowered(model.limits, ask) if ask.limits else model.limits
    stores = ask.surface == "responses" and ask.store is not False
    # A client that names its history by id has no need of recall.
    by_id = earlier.previous_id or earlier.conversation
    recalls = services.config.recall and ask.store is not False and not by_id
    meter, token = Meter(services.accounts, access, request_id), new_token()
    routes = meter.affordable(routes)
    if len(routes) > 1:
        routes = services.affinity.arrange(
            models, routes, (access.name, ask.user), ask.request.items, earlier.target
        )
    return Plan(
        ask,
        access,
        model,
        routes,
        limits,
        servers,
        earlier,
        token,
        stores,
        recalls,
        meter,
        request_id,
        received,
    )


def _servers(ask: Ask, model: Model, access: Access, services: Services) -> list[ServerAsk]:
    """In the order of their labels, so that the prompt does not depend on the client's order."""
    servers = {label: ServerAsk(label) for label in model.tools}
    if len({server.label for server in ask.servers}) < len(ask.servers):
        raise Invalid("tools", "names one server_label twice")
    servers |= {server.label: server for server in ask.servers}
    for label, server in servers.items():
        access.check_server(label)
        if label in services.tools:
            if server.url or server.headers:
                ask.warnings.adapted(
                    "tools.server_url", f"'{label}' is the operator's server", "its own was used"
                )
        elif not server.url:
            known = ", ".join(filter(access.allows_server, services.tools.labels)) or "none"
            raise Invalid(
                "tools", f"has an unknown server_label, '{label[:100]}'. Known: {known}", "tool_not_found"
            )
        elif not any(_is_under(server.url, allowed) for allowed in services.config.mcp_urls):
            message = f"The server_url of '{label[:100]}' is not among the operator's mcp_urls."
            raise Failure(403, "tool_not_allowed", message, "tools")
    return [servers[label] for label in sorted(servers)]


def _is_under(url: str, allowed: str) -> bool:
    try:
        given, rule = urlsplit(url), urlsplit(allowed)
    except ValueError:
        return False
    path, root = unquote(given.path), rule.path.rstrip("/")
    plain = url.isprintable() and ".." not in path and "\\" not in url + path
    return plain and given[:2] == rule[:2] and (path == root or path.startswith(root + "/"))


def _lowered(limits: TurnConfig, ask: Ask) -> TurnConfig:
    for name in ask.limits:
        if name not in TurnConfig.model_fields or name in _OPERATORS_ONLY:
            raise Invalid(f"turn.{name[:100]}", "is not a limit that a request can set")
    try:
        wanted = TurnConfig.model_validate(ask.limits, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"turn.{first['loc'][0]}", first["msg"].replace("Input should", "must")) from None
    lowered: Json = {}
    for name in ask.limits:
        value, configured = getattr(wanted, name), getattr(limits, name)
        if configured is None or (value is not None and value <= configured):
            lowered[name] = value and max(value, _MIN_HEARTBEAT) if name == "heartbeat" else value
        else:
            ask.warnings.adapted(f"turn.{name}", "a request can only lower it", f"{configured:g} was used")
    if lowered.get("max_steps"):
        lowered["max_steps_ceiling"] = lowered["max_steps"]  # the client's cap binds the step hook too
    return limits.model_copy(update=lowered)
