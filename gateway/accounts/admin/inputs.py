"""What the operations take. The OpenAPI document and the commands' flags come from these models too."""

import re
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from gateway.config.errors import explain
from gateway.config.grants import Grants, TeamGrants
from translators.errors import Failure
from translators.items import Json

M = TypeVar("M", bound=BaseModel)
NAME = re.compile(r"\w[\w.@-]{0,99}")
DAY = 86400
LAST_TIME = 1e11
MAX_PAGE = 1000
_TIME_FORMS = "YYYY-MM-DD in UTC, an ISO 8601 time or Unix seconds"


def parse(model: type[M], given: Json) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        param = ".".join(map(str, error.errors()[0]["loc"][:1]))[:100]
        message = str(explain(error, model)).removeprefix("the file: ")[:1000]
        raise Failure(400, "invalid_value", message, param or None) from None


def _name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError("expected at most 100 letters, digits and _ . @ -")
    return name


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("expected text without NUL")
    return text


def _seconds(text: str, whole_day: bool) -> float:
    """With `whole_day`, a date stands for its end, so that a range includes its last day."""
    # Eight digits such as 20260131 are ISO 8601's short form of a date.
    if re.fullmatch(r"\d+(\.\d+)?", text) and not re.fullmatch(r"20\d{6}", text):
        return float(text)
    # An unescaped plus in a URL arrives as a space.
    written = re.sub(r"(T[\d:.]+) ", r"\1+", text)
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(f"expected {_TIME_FORMS}") from None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds + DAY if whole_day and len(text) <= len("YYYY-MM-DD") else seconds


def _moment(whole_day: bool) -> BeforeValidator:
    return BeforeValidator(partial(_seconds, whole_day=whole_day), json_schema_input_type=str)


def _split(names: Any) -> Any:
    return list(dict.fromkeys(filter(None, re.split(r"[,\s]", names)))) if isinstance(names, str) else names


Name = Annotated[
    str, AfterValidator(_name), Field(description="Letters, digits and `_.@-`. It is permanent.")
]
Text = Annotated[str, AfterValidator(_text)]
Dimension = Literal["day", "hour", "key", "team", "end_user", "user", "tag", "model", "target"]
State = Literal["active", "expired", "revoked", "unreadable"]


class NewKey(Grants):
    name: Name


class NewTeam(TeamGrants):
    name: Name


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Rotation(Input):
    grace: float = Field(0, ge=0, le=366 * DAY, description="Seconds for which the old secret still works.")


class Page(Input):
    limit: int = Field(100, ge=1, le=MAX_PAGE, description="The most entries in a page.")
    after: Text | None = Field(None, description="The `last_id` of the page before.")


class KeyQuery(Page):
    team: Text | None = Field(None, description="Only this team's keys.")
    state: State | None = Field(None, description="Only keys that are active, expired or revoked.")


class OwnKeyQuery(Input):
    end_user: Text | None = Field(
        None, validation_alias=AliasChoices("end_user", "user"), description="Add this end user's balances."
    )


class Span(Input):
    since: Annotated[float, _moment(whole_day=False)] | None = Field(
        None, description=f"The start: {_TIME_FORMS}."
    )
    until: Annotated[float, _moment(whole_day=True)] | None = Field(
        None, description="The end. A date is included, and a time is not."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise ValueError("since: expected a time before until")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        since, until = self.since or 0, LAST_TIME if self.until is None else self.until
        return min(since, LAST_TIME), min(until, LAST_TIME)


class Requests(Span):
    key: Text | None = Field(None, description="Only this key's.")
    team: Text | None = Field(None, description="Only this team's.")
    end_user: Text | None = Field(
        None, validation_alias=AliasChoices("end_user", "user"), description="Only this end user's."
    )
    tag: Text | None = Field(None, description="Only those with this tag.")
    model: Text | None = Field(None, description="Only those that asked for this model name.")
    target: Text | None = Field(None, description="Only those that this provider/model served.")

    def given(self, *names: str) -> dict[str, str]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class UsageQuery(Requests):
    group_by: Annotated[list[Dimension], BeforeValidator(_split)] = Field(
        ["day", "key", "model"],
        description="Any of day, hour, key, team, end_user, tag, model and target. "
        "The default is day,key,model.",
    )
    format: Literal["json", "csv"] = Field("json", description="CSV is never paged.")
    order: Literal["name", "cost"] = Field("name", description="Rows by their names, or the dearest first.")
    limit: int | None = Field(None, ge=1, description="The most rows in a page. The default is all.")
    after: int = Field(0, ge=0, description="The `last_id` of the page before.")


class TurnQuery(Page, Requests):
    request_id: Text | None = Field(
        None,
        validation_alias=AliasChoices("request_id", "id"),
        description="An x-request-id, or a reply's id.",
    )
    outcome: Text | None = Field(None, description="Only those that ended this way.")
    session: Text | None = Field(None, description="Only this session's or conversation's.")
    failed_at: Text | None = Field(None, description="Only those with an attempt that this target failed.")
    before: Text | None = Field(
        None, description="A record's id, for the page just newer than it. `has_more` then means newer still."
    )

    @model_validator(mode="after")
    def _one_cursor(self) -> Self:
        if self.before and self.after:
            raise ValueError("before: expected either before or after")
        return self


class SessionQuery(Input):
    key: Text | None = Field(None, description="Only this key's.")
    limit: int = Field(100, ge=1, le=MAX_PAGE, description="The most entries in a page.")
    after: int = Field(0, ge=0, le=2**31, description="The `last_id` of the page before.")


class SessionsQuery(SessionQuery, Span):
    limit: int = Field(25, ge=1, le=100, description="The most entries in a page.")
    order: Literal["recent", "cost"] = Field("recent", description="First the most recent, or the costliest.")


class AuditQuery(Page, Span):
    actor: Text | None = Field(None, description="Only the changes that this key or login made.")
    action: Text | None = Field(None, description="Only this action, such as key.rotate.")
    name: Text | None = Field(None, description="Only the changes to the key or team of this name.")
