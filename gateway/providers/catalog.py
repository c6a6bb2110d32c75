"""Resolve a model's name: an alias, then a wildcard, then `provider/model`, then a vendor's own name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from gateway.config.load import Setup
from gateway.config.params import read_params
from gateway.config.schema import AliasConfig, TurnConfig
from gateway.config.wildcards import best_pattern, star_match
from gateway.providers.chaining import Continuity
from gateway.providers.pool import Pool
from gateway.providers.provider import Provider
from translators.errors import Failure
from translators.fit.profiles import Target, profile_for
from translators.items import Json, Request
from translators.wires.registry import WIRES
from translators.wires.wire import Wire

_MODEL_NAME = re.compile(r"(?!.*\.\.)\w[\w .:/@+=~-]{0,255}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Route:
    name: str  # The name as provider/model.
    provider: Provider
    target: Target
    wire: Wire
    continuity: Continuity
    base_model: str = ""  # The model that a deployment's name stands for.

    @property
    def vendor(self) -> str:
        """The provider, as OpenTelemetry's conventions name it."""
        endpoint = self.provider.endpoint
        return str(endpoint.facts.get("otel_name") or endpoint.preset or endpoint.name)

    @property
    def default_limit(self) -> int | None:
        """The output limit that is sent for a request that gives none."""
        return self.target.profile.default_limit if self.wire.always_limited else None


@dataclass(frozen=True, slots=True)
class Model:
    """What a name that a client sent stands for."""

    name: str
    routes: tuple[Route, ...]
    limits: TurnConfig
    tools: tuple[str, ...] = ()
    alias: AliasConfig | None = None
    configured: bool = False  # Whether the config spells out this name, which a wildcard's match is not.
    weights: dict[str, tuple[int, float]] = field(default_factory=dict)  # A rank and a weight by target.
    defaults: Request | None = None  # The alias's `params`.
    context_fallbacks: tuple["Model", ...] = ()


class Catalog:
    def __init__(self, setup: Setup, pool: Pool) -> None:
        self.config = setup.config
        self.providers = {name: Provider(endpoint, pool) for name, endpoint in setup.endpoints.items()}
        self.aliases = [name for name in self.config.models if "*" not in name]
        self._patterns = [name for name in self.config.models if "*" in name]
        named = {target for alias in self.config.models.values() for target in alias.weights}
        named |= {
            name
            for alias in self.config.models.values()
            for name in alias.context_fallbacks
            if self._is_target(name)
        }
        # Clients choose what a star stands for, so health and metrics follow only the targets without one.
        self.targets = {target for target in named if "*" not in target}
        self._wildcard_targets = named - self.targets
        self.resolve = lru_cache(1024)(self._resolve)

    def _resolve(self, name: str, surface: str) -> Model:
        if key := self.alias_key(name):
            model, matched = self._alias(key, name, surface), star_match(key, name)
            others = (each.replace("*", matched) for each in self.config.models[key].context_fallbacks)
            return replace(model, context_fallbacks=tuple(self._fallback(each, surface) for each in others))
        if not self.config.aliases_only and _MODEL_NAME.fullmatch(name) and (full := self._full_name(name)):
            route = self.route(full, surface)
            return Model(name, (route,), self.config.turn, configured=full in self.targets)
        raise self._not_served(name)

    def alias_key(self, name: str) -> str | None:
        """The key in the config's `models` that serves a name."""
        if name in self.config.models and "*" not in name:
            return name
        return best_pattern(self._patterns, name) if _MODEL_NAME.fullmatch(name) else None

    def _alias(self, key: str, name: str, surface: str) -> Model:
        alias, matched = self.config.models[key], star_match(key, name)
        weights: dict[str, tuple[int, float]] = {}
        for target, place in alias.weights.items():
            filled = target.replace("*", matched)
            if filled != target and not _MODEL_NAME.fullmatch(filled.partition("/")[2]):
                raise self._not_served(name)
            weights.setdefault(filled, place)
        return Model(
            name,
            tuple(self.route(target, surface) for target in weights),
            self.config.limits(key),
            tuple(alias.tools),
            alias=alias,
            configured=not matched,
            weights=weights,
            defaults=read_params(alias.params) if alias.params else None,
        )

    def _is_target(self, fallback: str) -> bool:
        return (
            fallback not in self.config.models
            and fallback.partition("/")[0] in self.providers
            and "/" in fallback
        )

    def _fallback(self, name: str, surface: str) -> Model:
        """The operator wrote this name, so neither `aliases_only` nor a wildcard keeps it from a provider."""
        is_valid = name in self.targets or _MODEL_NAME.fullmatch(name.partition("/")[2])
        if self._is_target(name) and is_valid:
            return Model(name, (self.route(name, surface),), self.config.turn, configured=True)
        if key := self.alias_key(name):
            return self._alias(key, name, surface)
        raise self._not_served(name)

    def _not_served(self, name: str) -> Failure:
        shown = name[:100]
        provider = next(iter(self.providers), "PROVIDER")
        advice = (
            "GET /v1/models lists those that are."
            if self.config.aliases_only
            else "Ask for one as provider/model, or add an alias to "
            f'turngate.yaml: models: {{"{shown}": {{targets: [{provider}/MODEL]}}}}'
        )
        return Failure(404, "model_not_found", f"The model '{shown}' is not served here. {advice}", "model")

    def wildcard_names(self, offered: Iterable[str]) -> list[str]:
        """The names by which wildcard aliases reach these `provider/model` names."""
        names = {
            key.replace("*", matched)
            for target in offered
            for key in self._patterns
            for pattern in self.config.models[key].weights
            if (matched := star_match(pattern, target)) and _MODEL_NAME.fullmatch(target.partition("/")[2])
        }
        return sorted(name for name in names if self.alias_key(name) in self._patterns)

    def check_served(self, route: Route) -> None:
        """With `aliases_only`, a provider may run a model beside the target only if an alias leads to it."""
        if self.config.aliases_only and route.name not in self.targets:
            model = route.target.model
            if not (_MODEL_NAME.fullmatch(model) and best_pattern(self._wildcard_targets, route.name)):
                raise self._not_served(model)

    def _full_name(self, name: str) -> str | None:
        provider, _, model = name.partition("/")
        if model:
            return name if provider in self.providers else None
        # The vendor itself comes before a cloud that resells it.
        for provider in sorted(self.providers, key=lambda each: bool(self.providers[each].project)):
            if re.search(self.providers[provider].endpoint.facts.get("models", "^$"), name):
                return f"{provider}/{name}"
        return None

    def sibling(self, route: Route, model: str) -> Route:
        """Another model of the same provider."""
        return self.route(f"{route.provider.name}/{model}")

    def route(self, name: str, surface: str = "") -> Route:
        provider_name, _, model = name.partition("/")
        provider = self.providers[provider_name]
        endpoint = provider.endpoint
        base = endpoint.config.deployments.get(model, "")
        profile = profile_for(
            model,
            endpoint.wire,
            provider=provider_name,
            preset=endpoint.preset,
            fixed_wire=endpoint.config.wire is not None,
            surface=surface,
            overrides=self._deployment_profile(provider_name, model, base) if base else self.config.profiles,
        )
        target = Target(provider_name, model, profile, provider.project)
        return Route(name, provider, target, WIRES[profile.wire], provider.continuity, base)

    def _deployment_profile(self, provider: str, deployment: str, base: str) -> dict[str, Json]:
        """A deployment is like its model, with the operator's overrides for that model and then its own."""
        merged: Json = {"like": base}
        for model in (base, deployment):
            for pattern, override in self.config.profiles.items():
                if fnmatchcase(model, pattern) or fnmatchcase(f"{provider}/{model}", pattern):
                    merged |= override
        return {"*": merged}
