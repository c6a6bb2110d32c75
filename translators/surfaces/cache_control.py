"""Read what a request asks of the response cache, in its body or in a `Cache-Control` header."""

from translators.errors import Invalid, Warnings
from translators.items import Json
from translators.surfaces.fields import flag, inside
from translators.surfaces.request import ClientRequest

NO_CACHE = frozenset(["no-cache"])
NO_STORE = frozenset(["no-store"])
_DIRECTIVES = NO_CACHE | NO_STORE


def read_cache_control(request: ClientRequest, header: str = "") -> None:
    """Call this only for a model with a cache. For any other, the `cache` field is left to the provider."""
    request.cache_control |= _read_header(header)
    for_model = request.for_model
    unknown = for_model.source.block if for_model.source else for_model.extra
    if "cache" in unknown:
        request.cache_control |= _read_field(unknown, request.warnings)
        del unknown["cache"]
        for_model.untranslated.pop("cache", None)


def _read_field(body: Json, warnings: Warnings) -> frozenset[str]:
    """The object is spelt as LiteLLM's clients send it."""
    given = body.get("cache")
    if given is None or isinstance(given, bool):
        return NO_STORE if given is False else frozenset()
    if not isinstance(given, dict):
        raise Invalid("cache", 'must be a boolean, or an object such as {"no-cache": true}', "invalid_type")
    for name in given:
        if name not in _DIRECTIVES:
            warnings.adapted(f"cache.{name[:100]}", "only no-cache and no-store are supported")
    asked = inside(body, "cache", lambda options: [name for name in _DIRECTIVES if flag(options, name)])
    return frozenset(asked or ())


def _read_header(header: str) -> frozenset[str]:
    given = {directive.strip() for directive in header.lower().split(",")}
    return (_DIRECTIVES & given) | (NO_CACHE if "max-age=0" in given else frozenset())
