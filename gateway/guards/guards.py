"""One request's guards, at each place where text comes in or goes out.

A client that sends its whole history sends the same texts again, and they come out the same. What the
gateway kept has been guarded already, and a second pass could change it, which would cost the prompt cache
and the signatures after it. So a turn's items carry receipts, and a text with a receipt is left alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gateway.guards.chain import Authored, Chain, replacing, texts_in
from gateway.guards.marks import Stage
from translators.errors import Failure, ProviderFailure, Warnings
from translators.events import Citation, Logprobs
from translators.items import Item, Json, Part, Reasoning
from translators.surfaces.request import History, StoredItem
from translators.texts.body import rewrite_body, rewrite_content
from translators.texts.data import Change
from translators.texts.step import rewrite_step
from translators.texts.transcript import rewrite_items, rewrite_parts
from translators.transcript.packing import Seal
from translators.wires.step import Step

T = TypeVar("T")
_INBOUND: tuple[Stage, ...] = ("tool_result", "input")


class Guards:
    def __init__(self, chain: Chain) -> None:
        self.reads_input = "input" in chain.stages
        self.holds_output = "output" in chain.stages
        self._chain = chain
        self._inbound = not chain.stages.isdisjoint(_INBOUND)
        self._changes: dict[Authored, str] = {}  # These were made to the request's own body.
        self._unmarked: list[Authored] = []  # These are the results of those changes that lack a receipt.

    async def request(self, body: Json, history: History, seal: Seal) -> History:
        """Guard a body in place, before it is read. Returns a guarded copy of the history that it names."""
        if not self._inbound:
            return history
        opened = _open_sealed([body.get("input"), body.get("items"), history.items], seal)
        for kept in (*opened.values(), *(each for each in history.items if isinstance(each, list))):
            self._take_receipts(kept)
        own = texts_in(partial(rewrite_body, body))
        earlier = texts_in(partial(_rewrite_history, history))
        sealed = [text for held in opened.values() for text in texts_in(partial(rewrite_items, held))]
        if not (changes := await self._chain.changes([*dict.fromkeys(own + earlier + sealed)], *_INBOUND)):
            return history
        self._changes = {text: changes[text] for text in own if text in changes}
        self._unmarked = [(author, new) for (author, _), new in self._changes.items()]
        change = replacing(changes)
        body.update(rewrite_body(body, change))
        history = _rewrite_history(history, change)
        for holder in _holders([body.get("input"), body.get("items"), history.items]):
            held = opened.get(holder["encrypted_content"], [])
            if (guarded := rewrite_items(held, change)) != held:
                holder["encrypted_content"] = seal.close(guarded)
        return history

    async def restored(self, items: list[Item]) -> list[Item]:
        """Guard items that the store gave the running turn. A turn with other guards may have made them."""
        if not self._inbound:
            return items
        self._take_receipts(items)
        changes = await self._chain.changes(texts_in(partial(rewrite_items, items)), *_INBOUND)
        return rewrite_items(items, replacing(changes)) if changes else items

    def as_shown(self, items: list[Item]) -> list[Item]:
        """A history with its replies as the client had them. It is only for recognising those replies."""
        undo: dict[Authored, str] = {
            (author, new): old for (author, old), new in self._changes.items() if author == "model"
        }
        return rewrite_items(items, replacing(undo)) if undo else items

    async def tool_result(self, parts: list[Part]) -> list[Part]:
        if "tool_result" not in self._chain.stages:
            return parts
        rewrite = partial(rewrite_parts, parts, "tool")
        return rewrite(replacing(await self._chain.changes(texts_in(rewrite), "tool_result")))

    async def output(self, text: str) -> str:
        changes = await self._chain.changes([("model", text)], "output")
        return changes.get(("model", text), text)

    async def rewritten(self, rewrite: Callable[[Change], T]) -> T:
        """Guard the output that `rewrite` comes upon."""
        return rewrite(replacing(await self._chain.changes(texts_in(rewrite), "output")))

    async def step(self, step: Step, warnings: Warnings) -> bool:
        """Guard a finished step in place. Returns whether its items were changed."""
        changes = await self._chain.changes(texts_in(partial(rewrite_step, step)), "output")
        items, events = rewrite_step(step, replacing(changes))
        changed = items != step.items
        if any(isinstance(event, Logprobs | Citation) for event in step.events) and changed:
            warnings.note("guards: the reply was changed, so its logprobs and citations were left out")
        elif step.prompt.params.get("top_logprobs"):
            warnings.note("top_logprobs: no guard can read them; they were left out")
        step.items, step.events = items, events
        return changed

    async def failure(self, failure: Failure) -> Failure:
        """A provider's error can quote what its model wrote."""
        if isinstance(failure, ProviderFailure) and self.holds_output:
            try:
                failure.message = await self.output(failure.message)
            except Failure:
                failure.message = "The provider failed, and a guard withheld its message."
            failure.args = (failure.message,)
        return failure

    def mark(self, items: list[Item]) -> None:
        """Give a turn's new items their receipts. The first also gets those of the turn's input."""
        for item in items if self._inbound else ():
            if not item.receipts:
                texts, self._unmarked = self._unmarked + texts_in(partial(rewrite_items, [item])), []
                item.receipts = self._chain.receipts(texts)
                if isinstance(item, Reasoning) and item.signature:
                    self._chain.expect_back(item.text)

    def _take_receipts(self, items: list[Item]) -> None:
        self._chain.passed.update(receipt for item in items for receipt in item.receipts)


def _rewrite_history(history: History, change: Change) -> History:
    items: list[StoredItem] = [
        rewrite_items(each, change) if isinstance(each, list) else rewrite_content(each, "client", change)
        for each in history.items
    ]
    return replace(history, items=items, system=rewrite_content(history.system, "client", change))


def _holders(inputs: list[object]) -> list[Json]:
    """The items, among these lists of input items, that may carry something sealed."""
    items = [item for given in inputs if isinstance(given, list) for item in given if isinstance(item, dict)]
    return [item for item in items if isinstance(item.get("encrypted_content"), str)]


def _open_sealed(inputs: list[object], seal: Seal) -> dict[str, list[Item]]:
    blobs = [holder["encrypted_content"] for holder in _holders(inputs)]
    return {blob: items for blob in blobs if (items := seal.open(blob))}
