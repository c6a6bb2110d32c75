"""For `turngate check`: find the targets that a key with a budget may ask for, and that have no price."""

import glob
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from gateway.accounts.access import Access
from gateway.accounts.budgets import has_budget
from gateway.providers.catalog import Model
from gateway.runtime.snapshot import Snapshot
from translators.errors import Failure

_MAX_LINES = 30


def unpriced_targets(snapshot: Snapshot, access: Access, offered: Iterable[str]) -> list[str]:
    """A wildcard grants endless names, so this tries those in the config, the grant and `offered`."""
    grants, catalog = access.grants, snapshot.catalog
    if grants is None or not has_budget(access):
        return []
    granted = [name for name in grants.models or () if not glob.has_magic(name)]
    targets = [*sorted(catalog.targets), *offered]
    aliases = [*catalog.aliases, *catalog.wildcard_names(targets)]
    bare = [target.partition("/")[2] for target in targets]
    models: list[Model] = []
    for name in (*aliases, *granted, *targets, *bare):
        with suppress(Failure):
            model = catalog.resolve(name, "")
            access.check_model(model)
            models += [model, *model.context_fallbacks]
    routes = (route for model in models for route in model.routes)
    unpriced = (each for each in routes if not (snapshot.prices.of(each) or snapshot.media_prices.of(each)))
    return list(dict.fromkeys(route.name for route in unpriced))


def describe(targets: Sequence[str]) -> str:
    more = f" and {len(targets) - 3} more" if targets[3:] else ""
    return f"it has a budget, so it can't use what has no price: {', '.join(targets[:3])}{more}"


def prices_to_fill_in(by_key: Mapping[str, Sequence[str]], configured: set[str]) -> str:
    """The blanks do not load until they are filled in, so a pasted line never makes a model free."""
    targets = dict.fromkeys(target for targets in by_key.values() for target in targets)
    ordered = sorted(targets, key=lambda target: target not in configured)
    shown = max(_MAX_LINES, len(configured & targets.keys()))
    lines = ["Add these to the config, with the provider's US dollars for a million tokens:", "", "prices:"]
    lines += [f"  {json.dumps(glob.escape(target))}: {{input: , output: }}" for target in ordered[:shown]]
    if rest := ordered[shown:]:
        lines.append(f'  # There are {len(rest)} more. A glob such as "provider/name-*" covers several.')
    return "\n".join(lines)
