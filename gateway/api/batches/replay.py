"""Finish a line that a provider has answered, by running its turn with that answer in place of the call."""

from dataclasses import replace

import httpx
import orjson

from gateway.accounts.access import Access, Team
from gateway.accounts.batches import TIER, BatchPrices, PendingCharges
from gateway.accounts.meter import Meter
from gateway.accounts.payer import Payer
from gateway.admission.plan import Plan
from gateway.api.batches.lease import Lease
from gateway.api.batches.line import LineRequest
from gateway.api.batches.results import Result
from gateway.config.grants import Grants, TeamGrants
from gateway.providers.provider import Provider
from gateway.store.batch_rows import Job, Line
from translators.errors import ProviderFailure
from translators.events import Usage
from translators.surfaces.request import ClientRequest
from translators.wires.wire import WireRequest


class _Answered(Provider):
    def __init__(self, provider: Provider, answer: bytes) -> None:
        vars(self).update(vars(provider))
        self.unread = [answer]

    async def send(self, outgoing: WireRequest) -> httpx.Response:
        if not self.unread:
            raise ProviderFailure("bad_stop", "its answer needs another call, which a batch can't make")
        return httpx.Response(200, content=self.unread.pop(), headers={"content-type": "application/json"})


class Replay(LineRequest):
    """The money has been spent, so no limit or budget refuses this."""

    def __init__(self, lease: Lease, access: Access | None, line: Line, job: Job, answer: bytes) -> None:
        key, team = lease.batch.owner.key, access.team_name if access else lease.batch.settings["team"]
        self._payer = Access(key or None, Grants(team=team), Team(team, TeamGrants()) if team else None)
        super().__init__(lease, access or self._payer, line)
        self._job = job
        self._answer = answer
        self._provider: _Answered | None = None
        self._charges = PendingCharges(self.process.ledger)

    def plan(self, request: ClientRequest, last_target: str = "") -> Plan:
        plan, process = super().plan(request, last_target), self.process
        request.provider_stream = False
        route = self.snapshot.catalog.route(self._job.target, request.surface)
        self._provider = _Answered(route.provider, self._answer)
        prices = BatchPrices(self.snapshot.prices)
        meter = Meter(
            self._payer, request, plan.request_id, prices, process.rates, self._charges, process.reservations
        )
        return replace(
            plan, routes=(replace(route, provider=self._provider),), overflow_routes=(), meter=meter
        )

    async def finish(self, lease: Lease, result: Result) -> None:
        await lease.finish(self.line, result)
        if self._provider and not self._provider.unread:
            self._charges.commit()
        else:  # The line was refused this time, say since its alias is gone. The provider bills it anyway.
            charge_estimate(lease, self._job, self.line)


def charge_estimate(lease: Lease, job: Job, line: Line) -> None:
    """Charge a line its share of the job's estimate, when what it used can't be known."""
    batch, ledger = lease.batch, lease.process.ledger
    payer = Payer(batch.owner.key, batch.settings["team"] or "", batch.owner.user or line.end_user)
    usage = Usage(estimated=True, cost=job.dollars / job.size or None, service_tier=TIER)
    ledger.charge(payer, usage.cost or 0.0)
    ledger.add_usage(payer, orjson.loads(line.data)["model"], (), [(job.target, usage)], failed=True)
