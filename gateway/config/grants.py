"""What a key or a team may use. The config, the admin API and the command line all take these fields.

Their descriptions become the config's reference, the OpenAPI document and the commands' help. They are not
docstrings, since pydantic would parse this file for those at every start.
"""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from gateway.config.section import Count, Dollars, Names, Secret, Section


def hash_secret(secret: bytes) -> str:
    """Keys are looked up by hash, so timing does not reveal how much of a guess is right."""
    return f"sha256:{sha256(secret).hexdigest()}"


def _utc_by_default(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_utc_by_default), WithJsonSchema({"type": ["string", "number"]})]
Limit = Annotated[Count, Field(lt=2**63)]  # A larger integer can't be written as JSON.


class TeamGrants(Section):
    models: Names | None = Field(
        default=None,
        description="The model names that it may ask for; `*` is a wildcard. An omitted list allows all.",
    )
    tools: Names | None = Field(
        default=None, description="The tool servers that it may use. An omitted list allows all."
    )
    guards: Names = Field(default_factory=list, description="The guards that apply to all its requests.")
    requests_per_minute: Limit | None = Field(
        default=None, description="Turns, embeddings, token counts and relayed requests."
    )
    tokens_per_minute: Limit | None = Field(
        default=None, description="Input and output. A turn's tokens count when it ends."
    )
    concurrent_turns: Limit | None = Field(default=None, description="Turns in flight at once.")
    daily_budget: Dollars | None = Field(
        default=None, description="US dollars in a UTC day. It is also checked between steps."
    )
    monthly_budget: Dollars | None = Field(default=None, description="US dollars in a UTC month.")


class Grants(TeamGrants):
    team: str | None = Field(
        default=None, description="The team whose grants, limits and budgets apply as well as its own."
    )
    user_daily_budget: Dollars | None = Field(
        default=None, description="US dollars for each of its end users in a UTC day."
    )
    user_monthly_budget: Dollars | None = Field(
        default=None, description="US dollars for each of its end users in a UTC month."
    )
    stored_ids: Names = Field(
        default_factory=list,
        description="The files, vector stores, prompts and bucket URLs at a provider that it may name; "
        "`*` is a wildcard.",
    )
    user_header: str | None = Field(default=None, description="The request header that names the end user.")
    single_user: bool = Field(
        default=False, description="All its requests are one person's, so recall needs no end user."
    )
    admin: bool = Field(
        default=False, description="It can read the admin API and the console, which show every key's turns."
    )
    manage: bool = Field(
        default=False, description="It can also change keys and teams, and reload the config."
    )
    expires_at: Moment | None = Field(
        default=None,
        description="When it stops working: an ISO 8601 time, in UTC unless it says otherwise, "
        "or Unix seconds.",
    )

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


class KeyConfig(Grants):
    secret: Secret | None = Field(default=None, description="The bearer token.")
    secret_hash: Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")] | None = Field(
        default=None, description="In place of `secret`: `sha256:` and the token's hash in hex."
    )

    @model_validator(mode="after")
    def _one_secret(self) -> Self:
        if (self.secret is None) == (self.secret_hash is None):
            raise ValueError("expected exactly one of secret and secret_hash")
        return self

    @property
    def digest(self) -> str:
        secret = self.secret.get_secret_value() if self.secret else ""
        return self.secret_hash or hash_secret(secret.encode())
