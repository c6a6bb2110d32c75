"""The stored side of approvals: which calls of the last step still wait, and what became of the others.

A step's requests can be answered over several turns. The results of the earlier answers are kept beside the
proposals, since the last answer may come with a history that lacks them: a denial leaves no item in a reply,
and a client may send each answer after the response that asked.
"""

import re

import orjson

from gateway import store
from gateway.admission.plan import Plan
from gateway.state.transcript import Transcript
from gateway.store.database import StoreFailure
from translators.errors import Invalid
from translators.items import Call, Item, Message, Result
from translators.transcript.packing import pack, unpack

_ID = re.compile(r"\w{1,100}", re.ASCII).fullmatch
_RESULT = "/result"  # A call's id and this name the row that holds its result. No answer can name that row.


class Approvals:
    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self._plan = plan
        self._database = plan.process.database
        self._transcript = transcript
        self._open, self._moved_on = _open_calls(transcript.history)

    async def answered(self) -> list[Call]:
        """The proposals that the request answers. It may repeat an early answer, if it adds something."""
        answers = self._plan.request.approvals
        if not all(map(_ID, answers)):
            raise Invalid("input", "has an approval_request_id that is not one of ours", "approval_not_found")
        proposals, results = await self._find(list(answers))
        for call_id in answers.keys() - proposals.keys():
            result = results.get(call_id)
            same = result and (result.resumed == "denied") == (answers[call_id] is not None)
            if not (same and (proposals or self._moved_on)):
                raise store.recall.approval_not_found()
        return list(proposals.values())

    async def take(self, calls: list[Call]) -> None:
        await self._database.write(store.recall.take_approvals, self._plan.owner, [call.id for call in calls])

    async def settle_step(self) -> bool:
        """Call this once the answers have their results. Returns True if the model must wait for more."""
        if not self._open:
            return False
        plan, new_items = self._plan, self._transcript.new_items
        new = {item.call_id: item for item in new_items if isinstance(item, Result)}
        unanswered = [call_id for call_id in self._open if call_id not in new]
        if not unanswered or not self._database.exists:
            return False
        if new:
            await self._keep(list(new.values()))
        try:
            proposals, results = await self._find(unanswered)
        except StoreFailure:
            if plan.request.approvals:
                raise
            return False  # A request that answers nothing must not come to depend on the store.
        new_items += results.values()
        if not proposals:
            return False
        names = ", ".join(f"'{call.name}'" for call in proposals.values())
        if self._moved_on:
            # The model will be told that these calls have no result, so they must never get one.
            await self._database.write(store.recall.withdraw_approvals, plan.owner, list(proposals))
            plan.request.warnings.note(f"turn: a new message withdrew the request to approve {names}")
            return False
        plan.request.warnings.note(f"turn: the model waits for an answer to the request to approve {names}")
        return True

    async def _keep(self, results: list[Result]) -> None:
        common = self._plan.new_row(self._plan.snapshot.config.retention.responses)
        rows = [
            common | {"id": each.call_id + _RESULT, "call": orjson.dumps(pack([each]))} for each in results
        ]
        await self._database.write(store.recall.propose, rows)

    async def _find(self, call_ids: list[str]) -> tuple[dict[str, Call], dict[str, Result]]:
        """The calls that still wait, and the results of those that were answered early."""
        ids = [*call_ids, *(call_id + _RESULT for call_id in call_ids)]
        rows = await self._database.read(store.recall.find_approvals, self._plan.owner, ids)
        items = [item for row_id in ids if row_id in rows for item in unpack(orjson.loads(rows[row_id]))]
        if guards := self._plan.guards:
            items = await guards.restored(items)
        proposals = {item.id: item for item in items if isinstance(item, Call)}
        return proposals, {item.call_id: item for item in items if isinstance(item, Result)}


def _open_calls(history: list[Item]) -> tuple[list[str], bool]:
    """The last step's server calls that have no result, and whether the user has written since that step."""
    answered: set[str] = set()
    open_ids: list[str] = []
    moved_on = in_step = False
    for item in reversed(history):
        if isinstance(item, Result) or (isinstance(item, Message) and item.role != "assistant"):
            if in_step:
                break
            if isinstance(item, Result):
                answered.add(item.call_id)
            else:
                moved_on |= item.role == "user"
        elif isinstance(item, Call | Message):
            in_step = True
            if isinstance(item, Call) and item.server and item.id not in answered and _ID(item.id):
                open_ids.append(item.id)
    return open_ids[::-1], moved_on
