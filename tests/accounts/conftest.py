from tests.services import redis_url  # noqa: F401
from tests.store.fixtures import kind, store  # noqa: F401
