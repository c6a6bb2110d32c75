"""The batch APIs of Anthropic, Gemini and OpenAI. Each request gets its model's scripted answer."""

import re

from ..exchange import Exchange
from ..framing import dump
from ..playback import Playback, prepare
from ..routes import check_key
from ..rules import Refused
from ..script import Raw, Refuse, Seen
from . import anthropic, gemini, openai
from .account import BatchAccount

_ROUTES = [
    (method, re.compile(pattern), module.WIRE, handler)
    for module in (anthropic, gemini, openai)
    for method, pattern, handler in module.ROUTES
]


class Batches(BatchAccount):
    async def serve(
        self, method: str, path: str, query: str, headers: dict[str, str], raw: bytes, api_key: str | None
    ) -> tuple[Seen, Playback] | None:
        """Returns None if no batch API has this route."""
        for its_method, pattern, wire, handler in _ROUTES:
            if method == its_method and (found := pattern.fullmatch(path)):
                seen = Seen(wire, "", path, query, headers, action="batch")
                seen.raw = raw
                self.seen.append(seen)
                answer: Raw | Refuse
                try:
                    if api_key is not None:
                        check_key(seen, api_key)
                    result = await handler(self, seen, *found.groups())
                    answer = result if isinstance(result, Raw) else Raw(dump(result))
                except Refused as refused:
                    seen.refusal, answer = str(refused), refused.answer
                return seen, prepare(answer, Exchange(seen))
        return None
