"""Rewrite the tables in docs/providers.md from the profiles: `make docs`."""

import re
from collections.abc import Callable
from pathlib import Path

from gateway.config.providers import presets
from translators.fit.profiles import Profile, profile_for

PAGE = Path(__file__).parent.parent / "docs" / "providers.md"
# A provider that is not here is shown with a model that no rule names.
EXAMPLES = {
    "anthropic": ["claude-sonnet-5-6", "claude-opus-5", "claude-haiku-4-5"],
    "gemini": ["gemini-4-argon", "gemini-2.5-flash"],
    "openai": ["gpt-6-sol", "gpt-4.1"],
    "azure": ["gpt-6-sol"],
    "vertex": ["gemini-4-argon", "claude-sonnet-5-6"],
    "bedrock": ["global.anthropic.claude-opus-5-6", "us.amazon.nova-pro-v1:0"],
}
WORDS = {
    "without_reasoning": "not while reasoning",
    "without_tools": "not with tools",
    "one": "one, not while reasoning",
    "object": "effort or budget",
    "none": "no",
    "carry": "client's",
    "rolling": "client's and rolling",
}


def _yes(flag: object) -> str:
    return "yes" if flag else "no"


def _kinds(kinds: tuple[str, ...]) -> str:
    return ", ".join(kind for kind in kinds if kind != "text") or "no"


TABLES: list[dict[str, Callable[[Profile], str]]] = [
    {
        "Reasoning": lambda p: p.thinking,
        "Sampling": lambda p: p.sampling,
        "Forced tool": lambda p: p.forced_tools,
        "Strict tools": lambda p: _yes(p.strict_tools),
        "Native schema": lambda p: {"native": "yes", "tool": "no"}.get(p.structured, p.structured),
        "Web search": lambda p: p.web_search,
    },
    {
        "Reads": lambda p: _kinds(p.media),
        "By URL": lambda p: _kinds(tuple(kind for kind in p.media_urls if kind in p.media)),
        "Inside a tool result": lambda p: _kinds(p.result_media),
        "Cache markers": lambda p: p.caching,
        "Unknown fields": lambda p: _yes(p.extras),
    },
]


def _table(columns: dict[str, Callable[[Profile], str]]) -> str:
    rows = [["Model", *columns], ["---"] * (len(columns) + 1)]
    for name, facts in presets().items():
        if facts.get("opt_in"):  # These have no rules of their own.
            continue
        for model in EXAMPLES.get(name, ["*"]):
            profile = profile_for(model, facts["wire"], preset=name, fixed_wire=False)
            cells = [read(profile) for read in columns.values()]
            rows.append([f"`{name}/{model}`", *(WORDS.get(cell, cell) for cell in cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def refreshed(page: str) -> str:
    tables = "\n\n".join(map(_table, TABLES))
    before, opener, _, closer, after = re.split(r"(<!-- /?generated.*?-->)", page)
    return f"{before}{opener}\n\n{tables}\n\n{closer}{after}"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text("utf-8")), "utf-8")
