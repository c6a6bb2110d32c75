"""Carry reloads between a supervisor and its workers.

The socket is in a private folder, and both ends prove that they have the key which `multiprocessing` gives to
its children. Secrets in the config pass through it, and so reach neither the disk nor the environment.
"""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Connection, Listener
from queue import Empty, SimpleQueue
from typing import Any

from gateway.accounts.admin.audit import Author
from gateway.runtime.process import shutting_down
from gateway.runtime.reload.coordinator import Coordinator
from gateway.runtime.reload.orders import LOAD_TIMEOUT, Order, Result, Worker, WorkerLost
from gateway.runtime.reload.version import Version

_ANSWER_TIMEOUT = LOAD_TIMEOUT + 30  # A worker that is still starting takes orders only once it has.
_BROKEN = (EOFError, OSError)


@dataclass(frozen=True, slots=True)
class _Join:
    """The connection stays open, and carries orders."""


@dataclass(frozen=True, slots=True)
class _Reload:
    author: Author


def in_background(work: Callable[..., object], *args: Any) -> None:
    threading.Thread(target=work, args=args, name="reload", daemon=True).start()


class Hub:
    """The supervisor's end."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._listener = Listener(backlog=128, authkey=current_process().authkey)
        self.address = str(self._listener.address)
        in_background(self._accept)

    def _accept(self) -> None:
        while True:
            with suppress(EOFError, ConnectionError, AuthenticationError):
                in_background(self._serve, self._listener.accept())

    def _serve(self, connection: Connection) -> None:
        with connection, suppress(*_BROKEN):
            match connection.recv():
                case _Reload(author):
                    connection.send(self._coordinator.reload(author))
                case _Join():
                    worker = _RemoteWorker(connection)
                    self._coordinator.attach(worker, welcome=connection.send)
                    worker.listen()
                    self._coordinator.detach(worker)


class _RemoteWorker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._answers: SimpleQueue[str | None] = SimpleQueue()

    def listen(self) -> None:
        """Returns when the worker has ended."""
        with suppress(*_BROKEN):
            while True:
                self._answers.put(self._connection.recv())
        self._answers.put(None)

    def __call__(self, order: Order) -> str:
        with suppress(*_BROKEN):
            self._connection.send(order)
            with suppress(Empty):
                if (answer := self._answers.get(timeout=_ANSWER_TIMEOUT)) is not None:
                    return answer
            self._connection.send(None)  # If it wakes, it must not go on serving a version of its own.
        raise WorkerLost


class SupervisorLink:
    """A worker's end."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._orders = self._connect(_Join())
        self.version: Version = self._orders.recv()

    def attach(self, worker: Worker) -> None:
        in_background(self._take_orders, worker)

    def reload(self, author: Author) -> Result:
        try:
            with self._connect(_Reload(author)) as connection:
                result: Result = connection.recv()
        except _BROKEN:
            raise shutting_down() from None
        return result

    def _connect(self, purpose: _Join | _Reload) -> Connection:
        connection = Client(self._address, authkey=current_process().authkey)
        connection.send(purpose)
        return connection

    def _take_orders(self, worker: Worker) -> None:
        """The connection ends with the supervisor, even a killed one. The worker then frees the port."""
        with self._orders, suppress(*_BROKEN, WorkerLost):
            while order := self._orders.recv():
                self._orders.send(worker(order))
        os.kill(os.getpid(), signal.SIGTERM)
