"""Teams, rotation, the audit trail, files, usage by target, team and tags, and what reports need at scale."""

from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from gateway.store import attempts, derived
from translators.events import Usage

revision = "0002"
down_revision = "0001"
_COUNTS = ("turns", "input", "output", "cache_read", "cache_write", "reasoning", "estimated", "unpriced")


def upgrade() -> None:
    _add_accounts()
    _widen_usage()
    _add_spend()
    _add_daily_usage()
    _add_attempts()
    _index_conversations()
    _index_turns()
    _add_files()
    _add_batches()
    _share_items()
    _mark_compactions()


def _add_accounts() -> None:
    op.add_column("keys", sa.Column("old_hash", sa.Text()))
    op.add_column("keys", sa.Column("old_until", sa.Double()))
    op.create_table(
        "teams",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("grants", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("created_at", sa.Double(), nullable=False, index=True),
        sa.Column("record", sa.LargeBinary(), nullable=False),
    )


def _widen_usage() -> None:
    """SQLite can't change a primary key, so the table is remade. Old rows have no target, team or tags."""
    op.execute("CREATE TABLE old_usage AS SELECT * FROM usage")
    op.drop_table("usage")
    op.create_table(
        "usage",
        sa.Column("owner", sa.Text(), primary_key=True),
        sa.Column("hour", sa.BigInteger(), primary_key=True),
        *(
            sa.Column(name, sa.Text(), primary_key=True)
            for name in ("end_user", "model", "target", "team", "tags")
        ),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTS),
        sa.Column("cost", sa.Double(), nullable=False),
    )
    sums = ", ".join(_COUNTS)
    op.execute(
        f"INSERT INTO usage SELECT owner, hour, end_user, model, '', '', '', {sums}, cost FROM old_usage"
    )
    op.drop_table("old_usage")
    op.create_index("ix_usage_hour", "usage", ["hour"])


def _add_batches() -> None:
    counts = ("completed", "failed", "input", "output", "cache_read", "reasoning")
    op.create_table(
        "batches",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("owner", "end_user")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), index=True),
        sa.Column("lease_holder", sa.Text()),
        *(sa.Column(name, sa.Double()) for name in ("lease_until", "cancelling_at")),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in counts),
    )
    op.create_index("ix_batches_owner", "batches", ["owner", "id"])
    unended = sa.text("lease_until IS NOT NULL")
    op.create_index(
        "ix_batches_lease_until", "batches", ["lease_until"], sqlite_where=unended, postgresql_where=unended
    )
    op.create_table(
        "batch_lines",
        sa.Column("batch_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("custom_id", sa.LargeBinary(), nullable=False),
        sa.Column("end_user", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )


def _add_files() -> None:
    op.create_table(
        "files",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("owner", "end_user")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), index=True),
        sa.Column("complete", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "purpose", "mime")),
        sa.Column("size", sa.BigInteger(), nullable=False),
    )
    op.create_index("ix_files_owner", "files", ["owner", "id"])
    op.create_table(
        "file_chunks",
        sa.Column("file_id", sa.Text(), primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )


def _mark_compactions() -> None:
    """An old row may hold a system message, so its input is always read."""
    for table in ("responses", "entries"):
        op.add_column(table, sa.Column("compacts", sa.Boolean(), nullable=False, server_default=sa.false()))
        op.add_column(table, sa.Column("lasting", sa.Boolean(), nullable=False, server_default=sa.true()))


def _share_items() -> None:
    """Old responses keep their lists in their own rows, as short ones still do."""
    for part in ("input", "output", "transcript"):
        column = sa.Column(f"shared_{part}", sa.BigInteger(), nullable=False, server_default="0")
        op.add_column("responses", column)
    op.create_table(
        "items",
        sa.Column("id", sa.LargeBinary(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "links",
        sa.Column("parent", sa.LargeBinary(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("child", sa.LargeBinary(), nullable=False, index=True),
        sqlite_with_rowid=False,
    )


def _add_spend() -> None:
    op.create_table(
        "spend",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("kind", "name", "end_user")),
        sa.Column("day", sa.BigInteger(), primary_key=True),
        sa.Column("cost", sa.Double(), nullable=False),
    )
    op.create_index("ix_spend_day", "spend", ["day"])
    day = "hour / 86400 * 86400"
    op.execute(
        f"INSERT INTO spend SELECT 'key', owner, '', {day}, SUM(cost) FROM usage GROUP BY owner, {day}"
    )
    op.execute(
        f"INSERT INTO spend SELECT 'key', owner, end_user, {day}, SUM(cost) FROM usage"
        f" WHERE end_user <> '' GROUP BY owner, end_user, {day}"
    )


def _add_daily_usage() -> None:
    op.create_table(
        "daily_usage",
        sa.Column("day", sa.BigInteger(), primary_key=True),
        *(
            sa.Column(name, sa.Text(), primary_key=True)
            for name in ("owner", "model", "target", "team", "tags")
        ),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTS),
        sa.Column("cost", sa.Double(), nullable=False),
    )
    group = "hour / 86400 * 86400, owner, model, target, team, tags"
    sums = ", ".join(f"SUM({name})" for name in (*_COUNTS, "cost"))
    op.execute(f"INSERT INTO daily_usage SELECT {group}, {sums} FROM usage GROUP BY {group}")


def _add_attempts() -> None:
    op.create_table(
        "attempts",
        sa.Column("period", sa.Integer(), primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        *(
            sa.Column(name, sa.Text(), primary_key=True)
            for name in ("target", "verdict", "reason", "fell_back_to")
        ),
        sa.Column("wait", sa.Integer(), primary_key=True),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), index=True),
    )


def _index_conversations() -> None:
    op.create_index("ix_conversations_owner", "conversations", ["owner", "created_at", "id"])
    op.create_index("ix_conversations_end_user", "conversations", ["owner", "end_user", "created_at", "id"])


def _index_turns() -> None:
    added: list[sa.Column[Any]] = [
        *(sa.Column(name, sa.Text()) for name in ("facets", "session", "model", "target")),
        *(sa.Column(name, sa.BigInteger()) for name in ("input", "cache_read", "output", "compactions")),
        sa.Column("cost", sa.Double()),
    ]
    for column in added:
        op.add_column("turns", column)
    op.drop_index("ix_turns_created_at", "turns")
    _derive_from_records([column.name for column in added])
    op.create_index("ix_turns_search", "turns", ["created_at", "id", "expires_at", "facets"])
    in_session = sa.text("session IS NOT NULL")
    op.create_index(
        "ix_turns_session",
        "turns",
        ["session", "owner", "created_at", "expires_at", "cost"],
        sqlite_where=in_session,
        postgresql_where=in_session,
    )


def _derive_from_records(names: list[str]) -> None:
    connection, after = op.get_bind(), ""
    batch = sa.text("SELECT id, expires_at, record FROM turns WHERE id > :after ORDER BY id LIMIT 500")
    update = sa.text(f"UPDATE turns SET {', '.join(f'{name} = :{name}' for name in names)} WHERE id = :id")
    while rows := connection.execute(batch, {"after": after}).all():
        changes, counts = [], []
        for row in rows:
            record, tally = orjson.loads(row.record), derived.Tally()
            changes.append({"id": row.id, **derived.columns(record, Usage(**record["usage"]))})
            derived.tally_attempts(record, tally)
            counts += attempts.rows(tally, row.expires_at)
        connection.execute(update, changes)
        if counts:
            attempts.add(connection, counts)
        after = rows[-1].id
