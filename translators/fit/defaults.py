"""Fill in what a request leaves out from the operator's defaults for its target."""

from dataclasses import replace

from translators.errors import Warnings
from translators.fit.profiles import Target
from translators.items import Json, Request

_RIVALS = {"temperature", "top_p"}


def with_defaults(request: Request, defaults: Request, target: Target) -> Request:
    params = defaults.params
    if target.profile.sampling == "one" and not _RIVALS.isdisjoint(request.params):
        # The model takes only one of the two, and that must be the request's.
        params = {name: value for name, value in params.items() if name not in _RIVALS}
    limit = defaults.max_tokens if request.max_tokens is None else request.max_tokens
    request = replace(request, params=params | request.params, max_tokens=limit)
    if _settles_reasoning(request, defaults):
        return request
    return replace(
        request,
        effort=defaults.effort,
        budget=defaults.budget,
        thinking=defaults.thinking,
        stated_effort=defaults.stated_effort,
    )


def _settles_reasoning(request: Request, defaults: Request) -> bool:
    """A client that asks to think, and does not say how hard, takes any default but `none`."""
    asks_to_think = request.source is not None and bool(request.source.block.get("thinking"))
    return bool(request.effort or request.budget) or (asks_to_think and defaults.effort == "none")


def default_extra(defaults: Request, target: Target, warnings: Warnings) -> Json:
    """Unlike a client's unknown fields, these may choose a route, since the operator wrote them."""
    if target.profile.extras:
        return defaults.extra
    for name in defaults.extra:
        warnings.adapted(name, f"{target.model} does not take it")
    return {}
