"""Run one reload at a time, so that it takes effect in every worker or in none."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from gateway.accounts.admin.audit import Author
from gateway.config.errors import ConfigError
from gateway.runtime.reload.orders import Conclude, Order, Prepare, Record, Result, Worker, WorkerLost
from gateway.runtime.reload.version import Version

log = logging.getLogger("turngate.reload")
log.setLevel(logging.INFO)  # Whoever sends a signal has only the log to tell that it worked.


class Coordinator:
    """Its methods block, and can be called from any thread."""

    def __init__(self, version: Version, read: Callable[[], Version]) -> None:
        self.version = version
        self._started = version.setup.config
        self._read = read
        self._workers: list[Worker] = []
        self._lock = threading.Condition()

    def attach(self, worker: Worker, welcome: Callable[[Version], None] | None = None) -> None:
        """`welcome` is given the current version, and no reload can come between that and the joining."""
        with self._lock:
            if welcome:
                welcome(self.version)
            self._workers.append(worker)
            self._lock.notify_all()

    def detach(self, worker: Worker) -> None:
        with self._lock, suppress(ValueError):
            self._workers.remove(worker)

    def reload(self, author: Author) -> Result:
        with self._lock:
            self._lock.wait_for(lambda: self._workers)  # A signal can come before any worker has started.
            result = self._reload()
            _log(result)
            any(self._tell(worker, Record(result, author)) for worker in [*self._workers])
            return result

    def _reload(self) -> Result:
        try:
            version, needs_restart = self._read().without_restart(self._started)
            error = self._prepare(version)
        except ConfigError as mistake:
            error = str(mistake)
        except Exception as failure:
            error = f"it could not be read ({type(failure).__name__})"  # The message may quote a secret.
        concluded = sum(self._tell(worker, Conclude(accepted=not error)) for worker in [*self._workers])
        if error:
            return Result(error)
        self.version = replace(version, keyed=self.version.keyed or bool(self.version.setup.config.keys))
        return Result(workers=concluded, needs_restart=needs_restart)

    def _prepare(self, version: Version) -> str:
        """The workers load in turn, so that a file that crashes the interpreter takes only one with it."""
        for worker in [*self._workers]:
            try:
                if error := worker(Prepare(version)):
                    return error
            except WorkerLost:
                self.detach(worker)
                return "a worker stopped, or did not answer, while it loaded the config"
        return ""

    def _tell(self, worker: Worker, order: Order) -> bool:
        try:
            worker(order)
        except WorkerLost:
            self.detach(worker)
            return False
        return True


def _log(result: Result) -> None:
    if result.error:
        log.error("the reload failed, and the old config still serves: %s", result.error)
        return
    log.info("the config was reloaded in %d worker%s", result.workers, "" if result.workers == 1 else "s")
    if result.needs_restart:
        log.warning("these keep their old values until a restart: %s", ", ".join(result.needs_restart))
