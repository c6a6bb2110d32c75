"""Finish a line that a provider has answered, by running its turn with that answer in place of the call."""

from base64 import b64encode
from dataclasses import replace

import orjson

from gateway import store
from gateway.accounts.access import Access, Team
from gateway.accounts.batches import TIER, BatchPrices, PendingCharges
from gateway.accounts.meter import Meter
from gateway.accounts.payer import Payer
from gateway.admission.plan import Plan
from gateway.api.batches.lease import Lease
from gateway.api.batches.line import LineRequest, delay_after
from gateway.api.batches.results import Result
from gateway.config.grants import Grants, TeamGrants
from gateway.providers.fetch import Fetcher
from gateway.providers.provider import Provider
from gateway.providers.transport import HeldContent, Response
from gateway.store.batch_rows import Job, Line
from gateway.store.file_streams import is_file_id
from translators.errors import Failure, ProviderFailure
from translators.events import Usage
from translators.items import Json, Media
from translators.surfaces.file_ids import find_references
from translators.surfaces.request import ClientRequest
from translators.wires.wire import WireRequest

# The model has seen the file, so its answer must not be lost for want of it.
_GONE = Media("text/plain", b64encode(b"This file is no longer available.").decode(), name="gone.txt")
_STORE_RETRY = 1.0


class _Answered(Provider):
    """Gives an answer once, or a failure as often as it is asked."""

    def __init__(self, provider: Provider, answer: bytes | ProviderFailure) -> None:
        vars(self).update(vars(provider))
        self.was_asked = False
        self._answer = answer

    async def send(self, outgoing: WireRequest) -> Response:
        asked_before, self.was_asked = self.was_asked, True
        if isinstance(self._answer, ProviderFailure):
            self._answer.transient = False
            raise self._answer
        if asked_before:
            raise ProviderFailure("bad_stop", "its answer needs another call, which a batch can't make")
        return Response(200, {"content-type": "application/json"}, HeldContent(self._answer))

    def tag_failure(self, failure: ProviderFailure) -> ProviderFailure:
        return failure if failure is self._answer else super().tag_failure(failure)


class _LenientFetcher(Fetcher):
    """A signed link may have expired since the line was submitted."""

    def __init__(self, fetcher: Fetcher) -> None:
        vars(self).update(vars(fetcher))

    async def fetch_all(self, urls: list[str], fetched: dict[str, Media]) -> None:
        try:
            await super().fetch_all(urls, fetched)
        except Failure:
            fetched |= {url: _GONE for url in urls if url not in fetched}


class Replay(LineRequest):
    """The money has been spent, so no limit or budget refuses this."""

    def __init__(
        self, lease: Lease, access: Access | None, line: Line, job: Job, answer: bytes | ProviderFailure
    ) -> None:
        key, team = lease.batch.owner.key, access.team_name if access else lease.batch.settings["team"]
        self._payer = Access(key or None, Grants(team=team), Team(team, TeamGrants()) if team else None)
        super().__init__(lease, access or self._payer, line)
        self.snapshot = replace(self.snapshot, fetcher=_LenientFetcher(self.snapshot.fetcher))
        self._job = job
        self._answer = answer
        self._provider: _Answered | None = None
        self._charges = PendingCharges(self.process.ledger)

    async def json(self, optional: bool = False) -> Json:
        body = await super().json(optional)
        if references := [each for each in find_references(body) if is_file_id(each.file_id)]:
            ids = [*{each.file_id for each in references}]
            kept = {file.id for file in await self.database.read(store.files.get_many, self.key, ids)}
            for reference in references:
                if reference.file_id not in kept:
                    reference.inline(_GONE)
        return body

    def plan(self, request: ClientRequest, last_target: str = "") -> Plan:
        plan, process = super().plan(request, last_target), self.process
        request.provider_stream = False
        route = self.snapshot.catalog.route(self._job.target, request.surface)
        self._provider = _Answered(route.provider, self._answer)
        prices = BatchPrices(self.snapshot.prices)
        meter = Meter(
            self._payer, request, plan.request_id, prices, process.rates, self._charges, process.reservations
        )
        routes = (replace(route, provider=self._provider),)
        return replace(plan, routes=routes, overflow_routes=(), meter=meter, from_batch=True)

    def _delay(self, status: int, code: str, headers: dict[str, str]) -> float | None:
        """Another try costs nothing, but a provider's 429 would only be given again."""
        if self._was_read and status == 429:
            return None
        return _STORE_RETRY if code == "store_unavailable" else delay_after(status, code, headers)

    @property
    def _was_read(self) -> bool:
        return bool(self._provider and self._provider.was_asked)

    async def finish(self, lease: Lease, result: Result) -> None:
        await lease.finish(self.line, result)
        if self._was_read:
            self._charges.commit()
        elif isinstance(self._answer, bytes):
            # The line was refused this time, say since its alias is gone. The provider bills it anyway.
            charge_estimate(lease, self._job, self.line)


def charge_estimate(lease: Lease, job: Job, line: Line) -> None:
    """Charge a line its share of the job's estimate, when what it used can't be known."""
    batch, ledger = lease.batch, lease.process.ledger
    payer = Payer(batch.owner.key, batch.settings["team"] or "", batch.owner.user or line.end_user)
    usage = Usage(estimated=True, cost=job.dollars / job.size or None, service_tier=TIER)
    ledger.charge(payer, usage.cost or 0.0)
    ledger.add_usage(payer, orjson.loads(line.data)["model"], (), [(job.target, usage)], failed=True)
