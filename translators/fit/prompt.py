"""A request, fitted to one target. All the policy is applied here, so that wires only encode it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from translators.errors import Unsupported, Warnings
from translators.fit import carry
from translators.fit.caching import place_markers
from translators.fit.defaults import default_extra, with_defaults
from translators.fit.history import (
    PrefixHash,
    Run,
    drop_stale,
    repair,
    separate_results,
    split_system,
    use_wire_names,
)
from translators.fit.media import place_media
from translators.fit.profiles import Target
from translators.fit.settings import BUDGETS, fit_effort, fit_extra, fit_max_tokens, fit_params
from translators.fit.toolset import Toolset, fit_tools
from translators.items import (
    Json,
    Media,
    Message,
    Native,
    Origin,
    Part,
    Reasoning,
    Request,
    Result,
    Text,
    only_text,
)
from translators.transcript.compaction import is_openais
from translators.transcript.rounds import reclaimed

MIN_BUDGET = 1024
_NO_THINKING = "reasoning: the turn under way has no signed thinking; thinking is off for this step"


@dataclass(slots=True)
class Prompt:
    target: Target
    stream: bool
    system: list[Part]
    runs: list[Run]
    toolset: Toolset
    max_tokens: int | None
    effort: str
    budget: int | None
    params: Json
    extra: Json
    prefix: PrefixHash
    keep: bool = False
    previous: str = ""
    source: Json | None = None  # The client's own request, which the wire sends with the changes above.
    source_headers: Mapping[str, str] = field(default_factory=dict)

    def origin(self) -> Origin:
        """The origin of whatever the model signs in reply."""
        target = self.target
        count = len(self.runs) - any(run.by_model for run in self.runs[-1:])
        # A client that speaks this wire keeps the reasoning itself, unless the gateway runs tools for it.
        is_bound = target.profile.binds_prefix and (not self.source or self.toolset.tools)
        prefix = self.prefix.up_to(count) if is_bound else ""
        return Origin(target.provider, target.profile.wire, target.model, prefix)


def prepare(
    request: Request,
    target: Target,
    stream: bool,
    warnings: Warnings,
    fetched: Mapping[str, Media] | None = None,
) -> Prompt:
    profile = target.profile
    defaults = request.defaults.get(f"{target.provider}/{target.model}")
    if request.source:
        if carry.is_carried(request, target):
            prompt = _carried(request, request.source.block, target, stream, warnings, fetched or {})
            return _carried_with_defaults(prompt, request, defaults, warnings) if defaults else prompt
        request = carry.translatable(request, target, warnings)
    if defaults:
        request = with_defaults(request, defaults, target)
    if request.thinking and profile.thinking_field and profile.thinking != "object":
        extra = {**request.extra, "thinking": request.thinking}
        request = replace(request, effort=request.stated_effort, budget=None, extra=extra)
    system, items = split_system(reclaimed(request.items))
    if not only_text(system):
        raise Unsupported("messages", "A system prompt can hold only text. Put files in a user message.")
    runs = repair(items, target, warnings)
    place_media(runs, target, fetched or {}, warnings)
    if not profile.user_after_tool:
        runs = separate_results(runs)
    if "prompt" not in request.params:
        _add_user_turns(runs, target, warnings)
    elif "prompt" not in profile.params:
        raise Unsupported("prompt", f"{target.model} can't read a prompt that is stored at OpenAI.")

    max_tokens = fit_max_tokens(request.max_tokens, target, warnings)
    effort, budget = _fit_reasoning(request, max_tokens, runs, target, warnings)
    reasoning = effort != "none" if effort else profile.thinks_by_default

    toolset = fit_tools(request, reasoning, target, warnings)
    use_wire_names(runs, toolset)
    prefix = PrefixHash(system, toolset.tools, toolset.web_search, runs)
    drop_stale(runs, prefix, target, warnings)
    if not all([run.items for run in runs]):
        runs[:] = _without_empty_runs(runs)
        prefix = PrefixHash(system, toolset.tools, toolset.web_search, runs)
    place_markers(toolset.tools, system, runs, request.params.get("cache_control"), target, warnings)
    params = fit_params(request.params, reasoning, target, warnings)
    extra = fit_extra(request.extra, target, warnings)
    if defaults:
        extra = default_extra(defaults, target, warnings) | extra
    settings = (max_tokens, effort, budget, params, extra)
    stream = stream or profile.stream_only
    return Prompt(target, stream, system, runs, toolset, *settings, prefix, request.keep, request.previous)


def _carried(
    request: Request,
    source: Json,
    target: Target,
    stream: bool,
    warnings: Warnings,
    fetched: Mapping[str, Media],
) -> Prompt:
    toolset = carry.added_tools(request, target, warnings)
    runs = carry.carried_runs(request, toolset, target, fetched, warnings)
    if runs and not runs[-1].carried:
        _ask_to_go_on(runs, target, warnings)
    effort = ""
    if request.budget and carry.lost_its_thinking(runs):
        warnings.note(_NO_THINKING)
        effort = "none"
    return Prompt(
        target,
        stream or target.profile.stream_only,
        system=[],
        runs=runs,
        toolset=toolset,
        max_tokens=request.max_tokens,
        effort=effort,
        budget=request.budget,
        params={},
        extra={},
        prefix=carry.prefix_of(request, runs),
        source=carry.carried_fields(source, warnings),
        source_headers=request.source_headers,
    )


def _carried_with_defaults(prompt: Prompt, request: Request, defaults: Request, warnings: Warnings) -> Prompt:
    """The client's words can't be adapted, so a default gives way where the pair would be refused."""
    target, filled = prompt.target, with_defaults(request, defaults, prompt.target)
    if request.max_tokens is None:
        prompt.max_tokens = fit_max_tokens(filled.max_tokens, target, warnings)
    asked = ((prompt.source or {}).get("thinking") or {}).get("type")
    if (filled.effort, filled.budget) != (request.effort, request.budget):
        effort, budget = _fit_reasoning(filled, prompt.max_tokens, [], target, warnings)
        clashes = request.tool_choice == "required" or request.params.keys() & {
            "temperature",
            "top_p",
            "top_k",
        }
        if effort != "none" and clashes and not asked:
            warnings.note("reasoning_effort: the default can't go with this request; it was dropped")
        elif budget and carry.lost_its_thinking(prompt.runs):
            warnings.note(_NO_THINKING)
        else:
            prompt.effort, prompt.budget = effort, budget
    thinks = asked != "disabled" if asked else target.profile.thinks_by_default
    added = {name: value for name, value in filled.params.items() if name not in request.params}
    prompt.params = fit_params(added, prompt.effort != "none" if prompt.effort else thinks, target, warnings)
    default_extra(defaults, target, warnings)
    return prompt


def _add_user_turns(runs: list[Run], target: Target, warnings: Warnings) -> None:
    """Most models need the first message to be the user's, and newer ones need the last to be too."""
    if not runs or (runs[0].by_model and not target.profile.free_roles):
        warnings.note("history: it does not open with a user message; 'Begin.' was put first")
        runs.insert(0, Run(False, [Message("user", [Text("Begin.")])]))
    _ask_to_go_on(runs, target, warnings)


def _ask_to_go_on(runs: list[Run], target: Target, warnings: Warnings) -> None:
    last = runs[-1]
    if last.by_model and not target.profile.prefill and not _paused(last, target):
        why = f"{target.model} can't continue an assistant message"
        warnings.adapted("messages", why, "it was asked to go on")
        runs.append(Run(False, [Message("user", [Text("Continue from where you stopped.")])]))


def _paused(run: Run, target: Target) -> bool:
    if is_openais(run.items[-1]):  # OpenAI goes on from its own compaction without being asked.
        return True
    return any(_made_by(item, target) for item in run.items if isinstance(item, Native))


def _made_by(item: Native | Reasoning, target: Target) -> bool:
    origin = item.origin
    return origin is not None and origin.provider == target.provider and origin.model == target.model


def _without_empty_runs(runs: list[Run]) -> list[Run]:
    joined: list[Run] = []
    for run in runs:
        if joined and joined[-1].by_model == run.by_model:
            joined[-1].items += run.items
        elif run.items:
            joined.append(run)
    return joined


def _fit_reasoning(
    request: Request, max_tokens: int | None, runs: list[Run], target: Target, warnings: Warnings
) -> tuple[str, int | None]:
    """The effort, and the budget for a model that counts its thinking in tokens."""
    profile = target.profile
    effort = fit_effort(request, target, warnings)
    if effort == "none":
        return effort, None
    if not effort or profile.thinking != "budget":
        return effort, request.budget
    budget = request.budget or BUDGETS[effort]
    if profile.max_budget and budget > profile.max_budget:
        budget = profile.max_budget
        warnings.adapted("reasoning.max_tokens", f"{target.model} takes at most {budget}", "that was sent")
    if budget < profile.min_budget:
        budget = profile.min_budget
        warnings.adapted("reasoning.max_tokens", f"{target.model} takes at least {budget}", "that was sent")
    if profile.budget_rules == "none":
        return effort, budget
    fitted = _claude_budget(budget, max_tokens or profile.default_limit, runs, target, warnings)
    return effort if fitted else "none", fitted


def _claude_budget(
    budget: int, limit: int | None, runs: list[Run], target: Target, warnings: Warnings
) -> int | None:
    """A budget that leaves room for the answer, or None where Claude would refuse to think."""
    first_item = None  # The model's first item since the user's last message.
    for run in runs:
        if not run.by_model and not isinstance(run.items[0], Result):
            first_item = None
        elif run.by_model and first_item is None:
            first_item = run.items[0]
    if first_item is not None and not (isinstance(first_item, Reasoning) and _made_by(first_item, target)):
        warnings.note(_NO_THINKING)
        return None
    if limit and limit <= MIN_BUDGET:
        warnings.adapted("reasoning_effort", f"thinking needs a max_tokens above {MIN_BUDGET}")
        return None
    if limit and budget >= limit:
        budget = limit * 3 // 4
        warnings.adapted("reasoning_effort", "the thinking budget must be below max_tokens", "it was lowered")
    elif budget < MIN_BUDGET:
        warnings.adapted("reasoning.max_tokens", f"the least budget is {MIN_BUDGET}", "that was sent")
    return max(budget, MIN_BUDGET)
