"""The shapes of the admin API's replies, for the OpenAPI document. A test holds the real replies to them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gateway.accounts.admin.inputs import State
from gateway.config.grants import Grants, TeamGrants


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Problem(Reply):
    message: str
    type: str
    param: str | None
    code: str


class Error(Reply):
    error: Problem


class Listing(Reply):
    object: Literal["list"]
    has_more: bool = Field(description="A search of records can have more even though its page is short.")
    last_id: str | None = Field(description="The `after` of the next page.")


class Spend(Reply):
    """US dollars in the current UTC day and month."""

    day: float
    month: float


class Account(Reply):
    id: str = Field(description="The same as `name`.")
    name: str
    source: Literal["config", "store"] = Field(description="What is in the config can't be changed here.")
    created_at: float | None
    spend: Spend


class Key(Grants, Account):
    object: Literal["key"]
    state: State = Field(description="A key is unreadable, and refused, if a later version wrote its grants.")
    revoked_at: float | None
    grace_until: float | None = Field(description="When the secret before the last rotation stops working.")


class KeyWithSecret(Key):
    secret: str = Field(description="Only its hash is kept, so it is never shown again.")


class KeyList(Listing):
    data: list[Key]


class Team(TeamGrants, Account):
    object: Literal["team"]


class TeamList(Listing):
    data: list[Team]


class DeletedTeam(Reply):
    object: Literal["team"]
    id: str
    name: str
    deleted: Literal[True]


class Balance(Reply):
    scope: Literal["key", "team", "user"]
    period: Literal["day", "month"]
    limit: float
    spent: float
    remaining: float
    resets_at: str = Field(description="An ISO 8601 time.")


class OwnKey(Grants, Reply):
    object: Literal["key"]
    name: str | None = Field(description="It is null on a gateway without keys.")
    spend: Spend
    team_grants: TeamGrants | None = Field(description="These apply as well as the key's own.")
    balances: list[Balance] = Field(description="One for each budget that applies.")


class Sums(Reply):
    turns: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int
    estimated: int = Field(description="The turns whose tokens were estimated.")
    unpriced: int = Field(description="The turns that had no price.")
    cost: float = Field(description="US dollars, for the turns that had a price.")


class UsageRow(Sums):
    """It has the dimensions in `group_by`. One is null for the requests that had no such thing."""

    day: str | None = None
    hour: str | None = None
    key: str | None = None
    team: str | None = None
    end_user: str | None = None
    user: str | None = None
    tag: str | None = None
    model: str | None = None
    target: str | None = None


class Usage(Listing):
    data: list[UsageRow]
    since: float
    until: float
    total: Sums = Field(description="Over every page. It counts a request once, however many tags it has.")


class Turn(Reply, extra="allow"):
    """The record of one request, with the fields of its log line."""

    id: str = Field(description="The same as `request_id`.")
    request_id: str
    reply_id: str
    time: float
    key: str | None
    user: str | None
    model: str | None
    target: str | None
    outcome: str
    error: dict[str, Any] | None
    attempts: list[dict[str, Any]]


class TurnList(Listing):
    data: list[Turn]


class Verdicts(Reply):
    answered: int
    failed: int = Field(description="The attempts that failed by the target's fault.")
    abandoned: int = Field(description="Those whose caller left before any output.")
    rejected: int = Field(description="Those that failed because of the request.")


class Slot(Verdicts):
    start: int


class Cooldown(Reply):
    """Its fields are null if only another worker avoids the target."""

    reason: str | None
    failures: int | None = Field(description="How many came in a row.")
    until: float | None = Field(description="When a turn may next probe the target.")
    keys: list[str | None] | None = Field(description="Only these keys avoid it. Null means that all do.")


class LastFailure(Reply):
    turn: str
    time: float
    result: str
    status: int | None
    message: str | None


class Target(Verdicts):
    """Waits are in seconds, rounded up to the bound of a histogram's bucket."""

    target: str
    aliases: list[str]
    state: Literal["healthy", "failing", "hanging", "cooling", "idle"]
    cooling: Cooldown | None = Field(description="As it is now, whatever the span.")
    attempts: int
    errors: dict[str, int] = Field(description="The failed attempts, by reason.")
    first_output_p50: float | None
    first_output_p95: float | None
    abandoned_after: float | None = Field(description="The median wait of the callers who left.")
    last_failure: LastFailure | None
    series: list[Slot]


class Fallback(Reply):
    source: str
    destination: str
    count: int
    reasons: dict[str, int]
    last_at: float


class Targets(Reply):
    data: list[Target]
    fallbacks: list[Fallback]
    since: int
    until: int
    step: int = Field(description="The seconds in each slot of a `series`.")


MissCause = Literal["target_changed", "compaction", "idle", "other"]


class CacheMisses(Reply):
    cause: MissCause
    turns: int
    cost: float = Field(description="The whole cost of those turns.")


class SessionFigures(Reply):
    id: str
    end_user: str | None
    input: int
    cache_read: int
    output: int
    compactions: int


class Session(SessionFigures):
    object: Literal["session"]
    key: str | None
    started_at: float
    last_at: float
    turns: int
    cost: float = Field(description="US dollars, for the turns that had a price.")
    unpriced: int
    cache_hit_rate: float | None = Field(description="The share of the input that was read from a cache.")
    targets: list[str]
    target_changes: int = Field(description="How often a model name moved to another target.")
    cache_misses: list[CacheMisses]


class SessionList(Listing):
    data: list[Session]


class SessionTurn(SessionFigures):
    time: float
    outcome: str
    awaits_approval: bool
    model: str
    target: str
    cost: float | None
    changed_from: str | None = Field(description="The target that served this model before, if another did.")
    cache_miss: MissCause | None = Field(description="The likely cause, if it read little from the cache.")


class Timeline(Listing):
    data: list[SessionTurn]


class SessionWithTurns(Session):
    timeline: Timeline


class AuditRecord(Reply):
    object: Literal["audit_record"]
    id: str
    time: float
    actor: str | None = Field(description="The key that made the change, or the login that ran the command.")
    via: Literal["api", "cli", "signal"]
    request_id: str | None
    action: str
    name: str | None = Field(description="The key or team that was changed.")
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class AuditList(Listing):
    data: list[AuditRecord]


class Reloaded(Reply):
    object: Literal["reload"]
    workers: int = Field(description="How many workers of this replica serve the new config.")
    needs_restart: list[str] = Field(description="The changed settings that only a restart applies.")


class Document(Reply, extra="allow"):
    openapi: str
