"""How much one transaction of a sweep may delete from a table, so that other writes never wait long."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, Table, delete, select, tuple_

from gateway.store.sql import size_of


class Quota:
    """Bytes count as well as rows, since SQLite overwrites what it deletes, through its write-ahead log."""

    def __init__(self) -> None:
        self.rows = 500
        self._bytes = 4 << 20

    @property
    def used_up(self) -> bool:
        return self.rows <= 0 or self._bytes <= 0

    def take(self, sizes: Iterable[int]) -> int:
        """Count rows of these sizes until it is used up, and return how many. The last may overdraw it."""
        before = self.rows
        for size in sizes:
            if self.used_up:
                break
            self.rows -= 1
            self._bytes -= size
        return before - self.rows

    def delete(self, connection: Connection, table: Table, which: ColumnElement[bool]) -> None:
        """Delete as many of these rows as it allows. If it is not used up afterwards, none are left."""
        sizes = select(size_of(*table.c)).select_from(table).where(which).limit(self.rows)
        if count := self.take(connection.scalars(sizes).all()):
            first = select(*table.primary_key).where(which).limit(count)
            connection.execute(delete(table).where(tuple_(*table.primary_key).in_(first)))
