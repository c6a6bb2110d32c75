"""The built-in answer of the `demo` models."""

from .script import Call, Reply, Seen, Text, Thinking, Usage

TOOL = "current_time"


def answer(seen: Seen) -> Reply:
    question = _excerpt(seen.user_texts[-1]) if seen.user_texts else ""
    prompt = 1 + len(seen.raw) // 4
    if TOOL in seen.tools and seen.last == "user" and not _tools_are_off(seen):
        thought = Thinking(f"This is a simulated model. I will call {TOOL} to show a tool round.")
        return Reply(thought, Call(TOOL), usage=Usage(prompt, 24, reasoning=16), chunk=12)
    text = f'This is a simulated reply, not a real model\'s. You asked: "{question}"'
    if seen.last == "tool":
        text += f" The {seen.calls[-1].name} tool returned: {_excerpt(seen.results[-1])}"
    return Reply(Text(text), usage=Usage(prompt, len(text) // 4), chunk=12)


def _excerpt(text: str) -> str:
    return text if len(text) <= 500 else text[:500] + "..."


def _tools_are_off(seen: Seen) -> bool:
    calling = (seen.body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    return seen.body.get("tool_choice") in ("none", {"type": "none"}) or calling.get("mode") == "NONE"
