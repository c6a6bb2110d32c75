"""Pass texts through the functions that apply to one request."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from hashlib import sha256

from gateway.guards.function import GuardFunction
from gateway.guards.marks import Stage
from gateway.guards.memo import Memo
from gateway.telemetry.metrics import Metrics
from gateway.tools.base import ToolContext
from translators.errors import Failure
from translators.texts.data import Author, Change

Authored = tuple[Author, str]
_AT_ONCE = 8  # One request has at most this many texts in its guards.
_RESULTS = {"guard_refused": "refused", "guard_timeout": "timeout", "guard_failed": "error"}


def texts_in(rewrite: Callable[[Change], object]) -> list[Authored]:
    """Each text that a rewrite comes upon, once. White space is no text."""
    found: dict[Authored, None] = {}

    def note(author: Author, text: str) -> str:
        if text and not text.isspace():
            found[author, text] = None
        return text

    rewrite(note)
    return list(found)


def replacing(changes: dict[Authored, str]) -> Change:
    return lambda author, text: changes.get((author, text), text)


class Chain:
    def __init__(
        self, functions: list[GuardFunction], context: ToolContext, memo: Memo, metrics: Metrics
    ) -> None:
        self.stages = {stage for function in functions for stage in function.stages}
        self.passed: set[str] = set()  # These are the receipts that the request's history holds.
        self._functions = functions
        self._inbound = [function for function in functions if function.stages != {"output"}]
        self._context = context
        self._memo = memo
        self._metrics = metrics

    async def changes(self, texts: list[Authored], *stages: Stage) -> dict[Authored, str]:
        """What these stages' functions make of the texts that they change. Raises the first failure."""
        changes: dict[Authored, str] = {}
        waiting = iter(texts)

        async def work() -> None:
            for author, text in waiting:
                if (result := await self._pass(author, text, stages)) != text:
                    changes[author, text] = result

        workers = [asyncio.create_task(work()) for _ in texts[:_AT_ONCE]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return changes

    def receipts(self, texts: Iterable[Authored]) -> list[str]:
        """Proof that these texts need no guarding when they come back from the store or a seal."""
        return [_receipt(function, *text) for text in texts for function in self._inbound]

    def expect_back(self, reasoning: str) -> None:
        """Let the model's signed reasoning return unchanged from a client that carries no receipts."""
        for function in self._inbound:
            self._memo.keep(self._key(function, "model", reasoning), reasoning, reasoning)

    async def _pass(self, author: Author, given: str, stages: tuple[Stage, ...]) -> str:
        """A function that is marked for several of the stages is called once, for the first."""
        stages = tuple(stage for stage in stages if stage != "tool_result" or author == "tool")
        text = given
        for function in self._functions:
            stage = next((stage for stage in stages if stage in function.stages), None)
            if stage == "output":
                text = await self._call(function, stage, text)
            elif stage and not (self.passed and _receipt(function, author, given) in self.passed):
                text = await self._call_once(function, stage, author, text)
        return text

    async def _call_once(self, function: GuardFunction, stage: Stage, author: Author, text: str) -> str:
        key = self._key(function, author, text)
        if (known := self._memo.find(key, text)) is not None:
            return known
        return self._memo.keep(key, text, await self._call(function, stage, text))

    def _key(self, function: GuardFunction, author: Author, text: str) -> Hashable:
        caller = self._context if function.takes_context else self._context.key
        return function, caller, _receipt(function, author, text)

    async def _call(self, function: GuardFunction, stage: Stage, text: str) -> str:
        answer = await function.call(text, self._context)
        if isinstance(answer, Failure):
            self._metrics.guards(function.guard, stage, _RESULTS[answer.code]).inc()
            raise answer
        self._metrics.guards(function.guard, stage, "passed" if answer == text else "changed").inc()
        return answer


def _receipt(function: GuardFunction, author: Author, text: str) -> str:
    return sha256(f"{function.name}\0{author}\0{text}".encode(errors="surrogatepass")).hexdigest()[:32]
