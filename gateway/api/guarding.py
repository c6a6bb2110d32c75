"""Find the guards that apply to a request, and pass its body through them before anything reads it."""

from contextlib import suppress

from gateway.accounts.rates import rate_limits_of
from gateway.api.endpoint import RequestContext
from gateway.guards.chain import Chain
from gateway.guards.guards import Guards
from gateway.state.history import StoredHistory
from gateway.store.seal import NO_SEAL, KeyedSeal
from gateway.tools.base import ToolContext
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.common import read_user
from translators.surfaces.request import History

_MAX_MODELS = 11  # The plan refuses a request that names more.


async def guard_request(
    context: RequestContext, body: Json, history: StoredHistory, seal: KeyedSeal
) -> tuple[Guards | None, History]:
    """Changes `body` in place. Returns the request's guards, if it has any, and the history to read."""
    if not (names := guard_names(context, body)):
        return None, history
    # A guard can be costly, so it is not run for a billable request that admission would refuse.
    if context.kind and (limits := rate_limits_of(context.access)):
        await context.process.rates.check(limits)
    catalog = context.snapshot.guards
    caller = ToolContext(context.access.name, _user(context, body) or history.user, history.conversation_id)
    guards = Guards(Chain(catalog.functions(names), caller, catalog.memo, context.process.metrics))
    return guards, await guards.request(body, history, seal)


def guard_names(context: RequestContext, body: Json) -> list[str]:
    names = [name for grants in context.access.all_grants for name in grants.guards]
    return names + _of_models(context, body) if context.snapshot.config.guards else names


async def guard_embeddings(context: RequestContext, body: Json) -> None:
    guards, _ = await guard_request(context, body, StoredHistory(), NO_SEAL)
    given = body.get("input")
    if guards and guards.reads_input and isinstance(given, list) and {*map(type, given)} & {int, list}:
        raise Invalid("input", "must be text, since a guard can't read token ids", "guard_needs_text")


def _of_models(context: RequestContext, body: Json) -> list[str]:
    """Any model that the request names may answer it, so all their guards apply."""
    fallbacks = body["models"] if isinstance(body.get("models"), list) else []
    guards: list[str] = []
    named = [name for name in [body.get("model"), *fallbacks][:_MAX_MODELS] if isinstance(name, str)]
    for name in named:
        with suppress(Failure):  # A request for a model that is not served is refused when it is planned.
            model = context.snapshot.catalog.resolve(name, "")
            aliases = [each.alias for each in (model, *model.context_fallbacks) if each.alias]
            guards += [guard for alias in aliases for guard in alias.guards]
    return guards


def _user(context: RequestContext, body: Json) -> str | None:
    named = context.user() or read_user(body, "safety_identifier") or read_user(body, "user")
    metadata = body.get("metadata")
    user_id = metadata.get("user_id") if isinstance(metadata, dict) else None
    return named or (user_id if isinstance(user_id, str) else None)
