"""SIGHUP, which asks for a reload. This imports little, so that the command can use it first of all."""

import signal
import threading
from collections.abc import Callable


def hold_hangups() -> None:
    """Keep the signal pending until `on_hangup` takes it. Call this before any thread has started.

    Workers inherit the mask and never take the signal, so one that is sent to the whole process group
    causes one reload, and can't kill a worker that is still starting.
    """
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


def on_hangup(reload: Callable[[], object]) -> None:
    """The signals that come during one reload cause one more."""

    def wait() -> None:
        while signal.sigwait([signal.SIGHUP]):
            reload()

    if hasattr(signal, "SIGHUP"):
        threading.Thread(target=wait, name="hangup", daemon=True).start()
