"""What is kept between requests.

The modules that hold SQL are reached as attributes, as in `store.responses.get`, and load on first use.
SQLAlchemy would otherwise be a quarter of the time to start, and plain chat does not wait for the store.
A request that needs them before `preload` has ended holds the event loop for the rest of the import.
"""

import threading
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "attempts",
    "audit",
    "background",
    "batches",
    "cleanup",
    "conversations",
    "engine",
    "files",
    "items",
    "journal",
    "keys",
    "ledger",
    "probe",
    "recall",
    "references",
    "reports",
    "responses",
    "sessions",
    "teams",
]
_loading = threading.RLock()  # Two threads can deadlock in SQLAlchemy's circular imports.


def _load(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    with _loading:
        return import_module(f"{__name__}.{name}")


def preload() -> None:
    """Import every SQL module. Call it in a thread, so that the first use does not block the event loop."""
    for name in __all__:
        _load(name)


if TYPE_CHECKING:
    from gateway.store import (
        attempts,
        audit,
        background,
        batches,
        cleanup,
        conversations,
        engine,
        files,
        items,
        journal,
        keys,
        ledger,
        probe,
        recall,
        references,
        reports,
        responses,
        sessions,
        teams,
    )
else:
    __getattr__ = _load
