from tests.store.fixtures import _shared, client, gateway, kind, shared, store  # noqa: F401
