"""Teams, rotation, the audit trail, files, and usage by target, team and tags."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
_COUNTS = ("turns", "input", "output", "cache_read", "cache_write", "reasoning", "estimated", "unpriced")


def upgrade() -> None:
    _add_accounts()
    _widen_usage()
    _add_spend()
    _add_files()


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


def _add_spend() -> None:
    op.create_table(
        "spend",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("kind", "name", "end_user")),
        sa.Column("day", sa.BigInteger(), primary_key=True),
        sa.Column("cost", sa.Double(), nullable=False),
    )
    day = "hour / 86400 * 86400"
    op.execute(
        f"INSERT INTO spend SELECT 'key', owner, '', {day}, SUM(cost) FROM usage GROUP BY owner, {day}"
    )
    op.execute(
        f"INSERT INTO spend SELECT 'key', owner, end_user, {day}, SUM(cost) FROM usage"
        f" WHERE end_user <> '' GROUP BY owner, end_user, {day}"
    )
