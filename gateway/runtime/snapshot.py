"""One version of the config, with all that is derived from it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.accounts.access import Access
from gateway.accounts.media_prices import MediaPrices
from gateway.accounts.prices import Prices
from gateway.config.errors import ConfigError
from gateway.config.load import Setup
from gateway.config.schema import Config
from gateway.guards.catalog import GuardCatalog
from gateway.providers.catalog import Catalog
from gateway.providers.fetch import Fetcher
from gateway.providers.listing import Listing
from gateway.providers.pool import Pool
from gateway.tools.base import ToolLoadError, ToolServer
from gateway.tools.servers import ToolServers
from gateway.tools.step_hook import StepHook, hook_references


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A request takes the current snapshot once, and keeps it even if the process is given another."""

    config: Config
    keys: Mapping[str, Access]  # The keys in the config, by the hash of their secret.
    catalog: Catalog
    listing: Listing
    prices: Prices
    media_prices: MediaPrices
    fetcher: Fetcher
    tools: Mapping[str, ToolServer]
    hooks: Mapping[str, StepHook]
    guards: GuardCatalog


def build_snapshot(
    setup: Setup, pool: Pool, servers: ToolServers, previous: Snapshot | None = None
) -> Snapshot:
    """Loads the operator's Python files, and connects to nothing. Raises ConfigError."""
    config, catalog = setup.config, Catalog(setup, pool)
    listing = Listing(catalog)
    if previous:
        # An unchanged provider is used again, with its tokens and all that has been learnt about it.
        before = previous.catalog.providers
        kept = {
            name: before[name] for name, new in catalog.providers.items() if new.is_like(before.get(name))
        }
        catalog.providers.update(kept)
        listing.inherit(previous.listing, kept)
    try:
        tools = servers.load(config.tools, config.folder)
    except ToolLoadError as error:
        raise ConfigError(f"tools.{error.label}.python", error.message) from None
    hooks = {reference: StepHook(config.folder, reference, at) for at, reference in hook_references(config)}
    keys = {key.digest: Access(name, key) for name, key in config.keys.items()}
    prices, fetcher = Prices(config.prices), Fetcher(config.fetch, pool)
    media = MediaPrices(config.prices, config.media_prices)
    return Snapshot(
        config, keys, catalog, listing, prices, media, fetcher, tools, hooks, GuardCatalog(config)
    )
