"""The schema, the same on SQLite and PostgreSQL. A change here needs a migration.

JSON is kept as bytes, since a database's own JSON type reorders keys and refuses NUL. Times are Unix seconds.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    false,
    true,
)

metadata = MetaData()


def _column(name: str, kind: Any, optional: bool = False, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=optional, **options)


def _owned(name: str, *columns: Column[Any]) -> Table:
    owner = (_column("owner", Text), _column("end_user", Text))
    return Table(
        name, metadata, _column("id", Text, primary_key=True), *owner, _column("created_at", Double), *columns
    )


# Each response holds only what it added, and points at the one before.
def _compaction_columns() -> list[Column[Any]]:
    """These tell, before a row is read, whether a later summary has taken its place."""
    return [
        _column("compacts", Boolean, server_default=false()),  # Its transcript holds a summary.
        _column("lasting", Boolean, server_default=true()),  # Its input holds what outlasts a summary.
    ]


responses = _owned(
    "responses",
    _column("parent_id", Text, True),
    _column("conversation_id", Text, True),
    _column("conversation_head", Text, True),  # The conversation entry that the response followed.
    # Deleting sets this to 0, and the row stays while a later response needs it.
    _column("expires_at", Double, True, index=True),
    _column("status", Text),
    _column("body", LargeBinary),  # The response object.
    _column("input", LargeBinary),  # The request's own items.
    _column("transcript", LargeBinary),  # What the turn added, as packed items.
    _column("target", Text),  # The provider/model that served it.
    _column("upstream_ids", LargeBinary),  # The ids of the responses that providers were asked to keep.
    _column("lease_until", Double, True),  # This is set only while its turn runs.
    _column("cancelling", Boolean),
    # The bytes of each list that is kept in `items`. Such a list's place in this row is empty.
    *(
        _column(f"shared_{part}", BigInteger, server_default="0")
        for part in ("input", "output", "transcript")
    ),
    *_compaction_columns(),
)

# These columns are mostly null, so partial indexes spare most inserts two writes.
for _sparse in (responses.c.parent_id, responses.c.lease_until):
    _given = _sparse.is_not(None)
    Index(f"ix_responses_{_sparse.name}", _sparse, sqlite_where=_given, postgresql_where=_given)

# Each item of the responses' long lists, once. `items.py` explains these two tables.
items = Table("items", metadata, _column("id", LargeBinary, primary_key=True), _column("data", LargeBinary))
links = Table(
    "links",
    metadata,
    _column("parent", LargeBinary, primary_key=True),
    _column("position", Integer, primary_key=True),
    _column("child", LargeBinary, index=True),
    sqlite_with_rowid=False,
)

# A background response's stream, in batches.
frames = Table(
    "frames",
    metadata,
    _column("response_id", Text, primary_key=True),
    _column("last_sequence", Integer, primary_key=True),
    _column("owner", Text),
    _column("end_user", Text),
    _column("data", LargeBinary),
)

conversations = _owned(
    "conversations",
    _column("expires_at", Double, True, index=True),
    _column("metadata", LargeBinary),
    _column("head", Text, True),  # The last entry of the active branch.
    _column("lease_holder", Text, True),  # The token of the running turn.
    _column("lease_until", Double, True),
)
Index("ix_conversations_owner", *conversations.c["owner", "created_at", "id"])
Index("ix_conversations_end_user", *conversations.c["owner", "end_user", "created_at", "id"])

# A conversation is a tree of these: one input item, one system prompt or one whole reply.
entries = _owned(
    "entries",
    _column("conversation_id", Text, index=True),
    _column("parent_id", Text, True),
    _column("kind", Text),
    _column("items", LargeBinary),  # The items as clients see them.
    _column("transcript", LargeBinary, True),  # A reply as the model is to see it.
    _column("target", Text),
    _column("upstream_ids", LargeBinary),
    *_compaction_columns(),
)

recall = _owned(
    "recall",
    _column("expires_at", Double, True, index=True),
    _column("digest", Text, True, index=True),
    _column("transcript", LargeBinary),
    _column("upstream_ids", LargeBinary),
)

# Calls that wait for a client's approval. Answering one deletes it.
approvals = _owned("approvals", _column("expires_at", Double, True, index=True), _column("call", LargeBinary))

turns = _owned(
    "turns",
    _column("expires_at", Double, True, index=True),
    _column("reply_id", Text, index=True),
    _column("outcome", Text),
    _column("record", LargeBinary),
    # The rest repeat parts of the record, as `derived.columns` says.
    _column("facets", Text, True),
    *(_column(name, Text, True) for name in ("session", "model", "target")),
    *(_column(name, BigInteger, True) for name in ("input", "cache_read", "output", "compactions")),
    _column("cost", Double, True),
)
# A search by any mix of filters scans this one narrow index. An index for each would slow every write.
Index("ix_turns_search", turns.c.created_at, turns.c.id, turns.c.expires_at, turns.c.facets)
Index(
    "ix_turns_session",
    *(turns.c[name] for name in ("session", "owner", "created_at", "expires_at", "cost")),
    sqlite_where=turns.c.session.is_not(None),
    postgresql_where=turns.c.session.is_not(None),
)

# Each attempt is counted twice: in its minute and in its hour.
attempts = Table(
    "attempts",
    metadata,
    _column("period", Integer, primary_key=True),  # In seconds.
    _column("start", BigInteger, primary_key=True),
    *(_column(name, Text, primary_key=True) for name in ("target", "verdict", "reason", "fell_back_to")),
    _column("wait", Integer, primary_key=True),  # At most this many milliseconds passed without output.
    _column("number", BigInteger),
    _column("last_at", Double),
    _column("expires_at", Double, True, index=True),
)

files = _owned(
    "files",
    _column(
        "expires_at", Double, True, index=True
    ),  # Until the file is complete, this is its writer's lease.
    _column("complete", Boolean),
    _column("name", Text),
    _column("purpose", Text),
    _column("mime", Text),
    _column("size", BigInteger),
)
Index("ix_files_owner", files.c.owner, files.c.id)

file_chunks = Table(
    "file_chunks",
    metadata,
    _column("file_id", Text, primary_key=True),
    _column("start", BigInteger, primary_key=True),  # The offset of the chunk's first byte.
    _column("data", LargeBinary),
)

batches = _owned(
    "batches",
    _column("expires_at", Double, True, index=True),
    _column("lease_holder", Text, True),
    _column("lease_until", Double, True),  # This is set until the batch has ended.
    _column("cancelling_at", Double, True),
    _column("record", LargeBinary),
    *(
        _column(name, BigInteger)
        for name in ("completed", "failed", "input", "output", "cache_read", "reasoning")
    ),
)
Index("ix_batches_owner", batches.c.owner, batches.c.id)
_unended = batches.c.lease_until.is_not(None)
Index("ix_batches_lease_until", batches.c.lease_until, sqlite_where=_unended, postgresql_where=_unended)

batch_lines = Table(
    "batch_lines",
    metadata,
    _column("batch_id", Text, primary_key=True),
    _column("number", Integer, primary_key=True),
    _column("state", Text),
    _column("custom_id", LargeBinary),
    _column("end_user", Text),
    _column("data", LargeBinary),  # The request, then its result, and nothing once the batch has ended.
)

COUNTS = ("turns", "input", "output", "cache_read", "cache_write", "reasoning", "estimated", "unpriced")
usage = Table(
    "usage",
    metadata,
    _column("owner", Text, primary_key=True),
    _column("hour", BigInteger, primary_key=True),  # The hour's first second.
    _column("end_user", Text, primary_key=True),
    _column("model", Text, primary_key=True),  # The name that was asked for.
    _column("target", Text, primary_key=True),  # The provider/model that did the work.
    _column("team", Text, primary_key=True),  # The key's team at the time.
    _column("tags", Text, primary_key=True),  # All the request's tags, sorted and joined by commas.
    *(_column(name, BigInteger) for name in COUNTS),  # `estimated` and `unpriced` count turns.
    _column("cost", Double),  # US dollars, for the turns that have a price.
)

Index("ix_usage_hour", usage.c.hour)

# The same sums by UTC day and without end users, so that a month's report reads few rows.
daily_usage = Table(
    "daily_usage",
    metadata,
    _column("day", BigInteger, primary_key=True),
    *(_column(name, Text, primary_key=True) for name in ("owner", "model", "target", "team", "tags")),
    *(_column(name, BigInteger) for name in COUNTS),
    _column("cost", Double),
)

# What budgets are checked against. A month is at most 31 rows here, however many it has in `usage`.
spend = Table(
    "spend",
    metadata,
    _column("kind", Text, primary_key=True),  # One of "key" and "team".
    _column("name", Text, primary_key=True),
    _column("end_user", Text, primary_key=True),  # This is empty in the row of the whole key or team.
    _column("day", BigInteger, primary_key=True),  # The UTC day's first second.
    _column("cost", Double),
)
Index("ix_spend_day", spend.c.day)

keys = Table(
    "keys",
    metadata,
    _column("name", Text, primary_key=True),
    _column("hash", Text),
    _column("grants", LargeBinary),
    _column("created_at", Double),
    # A revoked key's row stays, so that no new key inherits its name and data.
    _column("revoked_at", Double, True),
    _column("old_hash", Text, True),  # The secret before the last rotation, which works until `old_until`.
    _column("old_until", Double, True),
)

teams = Table(
    "teams",
    metadata,
    _column("name", Text, primary_key=True),
    _column("grants", LargeBinary),
    _column("created_at", Double),
)

# One row for each change that an operator made. It never holds a secret.
audit = Table(
    "audit",
    metadata,
    _column("id", Text, primary_key=True),
    _column("created_at", Double, index=True),
    _column("record", LargeBinary),
)

settings = Table("settings", metadata, _column("name", Text, primary_key=True), _column("value", Text))

# Alembic owns this table, so it is not in `metadata`.
version = Table(
    "alembic_version",
    MetaData(),
    _column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
