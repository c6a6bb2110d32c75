"""Turn LiteLLM's model groups into aliases, with their parameters, timeouts and fallbacks."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from gateway.config.errors import ConfigError
from gateway.config.litellm.deployments import Deployment
from gateway.config.litellm.values import listed, number, section
from gateway.config.params import Params, read_params
from gateway.config.wildcards import best_pattern, star_match
from translators.items import Json

TIMEOUTS = {
    "timeout": "request_timeout",
    "request_timeout": "request_timeout",
    "stream_timeout": "first_output_timeout",
}
Rules = dict[str, list[str]]  # The groups that each group falls back to. "*" is for those with no rule.


class Aliases:
    def __init__(self, deployments: list[Deployment], notes: list[str]) -> None:
        self._notes = notes
        groups: dict[str, list[Deployment]] = {}
        for deployment in deployments:
            groups.setdefault(deployment.alias, []).append(deployment)
        self.models = {name: self._alias(name, group) for name, group in groups.items()}
        self._stands_for: dict[str, str] = {}

    def _alias(self, name: str, group: list[Deployment]) -> Json:
        params, turn = {}, {}
        for deployment in group:
            extra = section(deployment.params, "extra_body")
            deployment.params.update({key: extra.pop(key) for key in [*extra] if key in Params.model_fields})
            if deployment.params.get("drop_params") is True:
                del deployment.params["drop_params"]
        for key in (*Params.model_fields, *TIMEOUTS):
            values = [deployment.params.get(key) for deployment in group]
            if values.count(value := values[0]) < len(values):
                self._notes.append(
                    f"models.{name}: its deployments differ in {key}, and an alias has one value"
                )
                continue
            if key in TIMEOUTS and (seconds := number(value) or 0) > 0:
                turn[TIMEOUTS[key]] = seconds
            elif value not in (None, {}) and not group[0].embeds and _is_param(key, value):
                params[key] = value
            else:
                continue
            for deployment in group:
                del deployment.params[key]
        alias = {"targets": _targets(group), "params": params, "turn": turn}
        return {key: value for key, value in alias.items() if value}

    def add_names(self, settings: Json) -> None:
        names = section(settings, "model_group_alias")
        for name, given in list(names.items()):
            meant = str(given.get("model") if isinstance(given, dict) else given)
            if "*" not in name + meant and self._find(meant):
                self.models[name], self._stands_for[name] = deepcopy(self.models[meant]), meant
                if isinstance(given, dict) and given.get("hidden"):
                    self._notes.append(f"models.{name}: it is not hidden from the list of models")
                del names[name]

    def add_fallbacks(self, sections: list[Json]) -> None:
        """`sections` are in order of precedence."""
        general, on_overflow = (
            self._rules(sections, "fallbacks"),
            self._rules(sections, "context_window_fallbacks"),
        )
        for settings in sections:
            if others := self._known("default_fallbacks", "*", settings.pop("default_fallbacks", None)):
                general.setdefault("*", others)
        own = deepcopy(self.models)
        for name, alias in self.models.items():
            for other in self._chain(general, name, {name}):
                added = [target for target in own[other]["targets"] if target not in alias["targets"]]
                alias["targets"] += added
                if added and any(own[other].get(key) != alias.get(key) for key in ("params", "turn")):
                    self._notes.append(
                        f"models.{name}: its own params and timeouts apply at its fallback '{other}'"
                    )
            if larger := [*self._chain(on_overflow, name, {name})]:
                alias["context_fallbacks"] = larger

    def _rules(self, sections: list[Json], key: str) -> Rules:
        rules: Rules = {}
        for rule in (rule for settings in sections for rule in listed(settings.pop(key, None))):
            if isinstance(rule, dict) and isinstance(rule.get("model"), str):
                self._note_unknown(key, "*", rule)  # It gets no rule: an empty one would hide the defaults.
                continue
            for name, others in rule.items() if isinstance(rule, dict) else [("*", rule)]:
                rules.setdefault(name, self._known(key, name, others))
        return rules

    def _known(self, key: str, name: str, others: Any) -> list[str]:
        known = []
        for other in listed(others):
            if (
                isinstance(other, str)
                and "*" not in other
                and (name == "*" or self._find(name))
                and self._find(other)
            ):
                known.append(other)
            else:
                self._note_unknown(key, name, other)
        return known

    def _note_unknown(self, key: str, name: str, other: Any) -> None:
        """An entry that is not a name may hold a key, so it is not quoted."""
        shown = f"'{other}'" if isinstance(other, str) else "an entry with settings"
        self._notes.append(f"{key}: from '{name}' to {shown} names a model that is not here")

    def _chain(self, rules: Rules, name: str, seen: set[str]) -> Iterator[str]:
        """LiteLLM goes on to a fallback's own fallbacks before it tries the next."""
        key = next((key for key in (name, self._stands_for.get(name, name), "*") if key in rules), "")
        for other in rules.get(key, ()):
            if other not in seen:
                seen.add(other)
                yield other
                yield from self._chain(rules, other, seen)

    def _find(self, name: str) -> bool:
        """Whether the name is served. One that only a wildcard serves is given an alias of its own."""
        if name not in self.models and (pattern := best_pattern(self.models, name)):
            alias, matched = deepcopy(self.models[pattern]), star_match(pattern, name)
            self.models[name] = alias | {"targets": [_filled(group, matched) for group in alias["targets"]]}
        return name in self.models


def _filled(group: str | Json, matched: str) -> str | Json:
    if isinstance(group, str):
        return group.replace("*", matched)
    return {target.replace("*", matched): weight for target, weight in group.items()}


def _targets(group: list[Deployment]) -> list[str | Json]:
    by_order: dict[float, list[Deployment]] = {}
    for deployment in group:
        by_order.setdefault(number(deployment.params.pop("order", None)) or 1, []).append(deployment)
    ranks = [rank for order in sorted(by_order) for rank in _weighted(by_order[order]) if rank]
    for deployment in group:
        deployment.params.pop("weight", None)
    return [next(iter(rank)) if len(rank) == 1 else rank for rank in ranks]


def _weighted(peers: list[Deployment]) -> tuple[Json, Json]:
    """LiteLLM draws by the first of these keys that any peer has. Those without it are kept as spares."""
    key = next((key for key in ("weight", "rpm", "tpm") if any(_weight(each, key) for each in peers)), "")
    drawn: Json = {}
    for each in peers:
        if weight := _weight(each, key):
            drawn[each.target] = drawn.get(each.target, 0) + weight
    return drawn, {each.target: 1 for each in peers if each.target not in drawn}


def _weight(deployment: Deployment, key: str) -> float:
    if not key:  # The draw is even, among those that were not given a weight of 0.
        return int(deployment.params.get("weight") is None)
    return max(number(deployment.params.get(key)) or 0, 0)


def _is_param(key: str, value: Any) -> bool:
    try:
        read_params({key: value})
    except ConfigError:
        return False
    return True
