"""Decide, once for each turn, what is kept of it and where."""

from dataclasses import dataclass
from enum import Enum, auto

from gateway.admission.plan import Plan
from gateway.state.history import StoredHistory
from translators.surfaces.surface import Surface


class Rounds(Enum):
    """Where a later turn finds this one's server tool rounds and signed reasoning."""

    HISTORY = auto()  # The client names a stored response or conversation, which holds them.
    RECALL = auto()  # The gateway saves them, and recognises the reply when the client sends it back.
    CLIENT = auto()  # The client is given them sealed, and carries them back.
    LOST = auto()


class ReplyStorage(Enum):
    """Whether the reply is stored, so that it can be retrieved, continued and have its calls approved."""

    STORED = auto()
    DECLINED = auto()  # The client sent `store: false`.
    UNAVAILABLE = auto()  # The surface has no stored replies.


@dataclass(slots=True)
class StatePolicy:
    history: StoredHistory
    rounds: Rounds
    reply: ReplyStorage
    client_returns_ids: bool  # The client sends back our items' ids, each of which leads to its turn.

    @property
    def is_stored(self) -> bool:
        """The client relies on the store for this turn, so a failure to save it fails the turn."""
        return self.reply is ReplyStorage.STORED or self.rounds is Rounds.HISTORY


def choose_policy(plan: Plan, surface: Surface, history: StoredHistory) -> StatePolicy:
    may_store = plan.request.store is not False
    if may_store and (history.previous_id or history.conversation):
        rounds = Rounds.HISTORY
    elif may_store and plan.snapshot.config.recall:
        rounds = Rounds.RECALL
    else:
        rounds = Rounds.CLIENT if surface.carries_rounds else Rounds.LOST
    reply = ReplyStorage.STORED if may_store else ReplyStorage.DECLINED
    if not surface.stores:
        reply = ReplyStorage.UNAVAILABLE
    return StatePolicy(history, rounds, reply, surface.carries_rounds)
