"""POST /admin/reload."""

from gateway.accounts.admin.audit import Author
from gateway.api.endpoint import RequestContext
from translators.errors import Failure
from translators.items import Json


async def reload(context: RequestContext) -> Json:
    """Read the config again. When this replies, every worker of this replica serves it, or none does."""
    result = await context.process.reload(Author(context.access.name, "api", context.exchange.id))
    if result.error:
        raise Failure(422, "reload_failed", f"The old config still serves. {result.error}")
    return {"object": "reload", "workers": result.workers, "needs_restart": result.needs_restart}
