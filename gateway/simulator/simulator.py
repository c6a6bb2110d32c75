"""The scripts, the record, and the choice of an answer for each request."""

import inspect
import json
import secrets
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import replace

from . import demo, relayed, routes, server
from .batches import Batches
from .exchange import Account, Exchange
from .framing import dump
from .playback import Playback, prepare
from .rules import Refused, need
from .script import Answer, Entry, Raw, Refuse, Reply, Seen
from .wires import BY_NAME


class Simulator:
    """
    api_key: required of every request, in the place where its wire carries one.
    bind_prefix: whether newer and unknown Claude models bind thinking to everything before it.
    stores: False acts as a Responses server that keeps nothing.
    secret: signs reasoning. Simulators with different secrets are different accounts.
    accept_foreign: take signatures and stored ids on trust, as for requests recorded elsewhere.
    vertex_schemas: whether the project's policy lets Claude on Vertex enforce schemas.
    strict: False skips the checks.
    record: False keeps no `Seen`, for benchmarks and soak tests.
    models: names to list besides the scripted ones.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        bind_prefix: bool = True,
        stores: bool = True,
        secret: str = "simulator",
        accept_foreign: bool = False,
        vertex_schemas: bool = False,
        strict: bool = True,
        record: bool = True,
        models: Iterable[str] = (),
    ) -> None:
        self.api_key = api_key
        self.strict = strict
        self.record = record
        self.models = list(models)
        self.account = Account(secret, bind_prefix, stores, accept_foreign, vertex_schemas)
        self._scripts: defaultdict[str, deque[Entry]] = defaultdict(deque)
        self._standing: dict[str, Entry] = {}
        self._seen: list[Seen] = []
        self.batches = Batches(self.handle)

    def script(self, model: str, *entries: Entry) -> None:
        """Add entries to the model's queue."""
        self._scripts[model].extend(entries)

    def respond(self, model: str, entry: Entry) -> None:
        """Answer with `entry` whenever the model's queue is empty."""
        self._standing[model] = entry

    def seen(self, model: str | None = None) -> list[Seen]:
        """The requests for one model, or all of them, in order of arrival."""
        return [seen for seen in self._seen if model in (None, seen.model)]

    def forget(self) -> None:
        """Lose the stored responses, as when they expire."""
        self.account.responses.clear()
        self.account.items.clear()

    def reset(self) -> None:
        self.forget()
        self.batches = Batches(self.handle)
        for state in (self._scripts, self._standing, self._seen, self.account.thought):
            state.clear()

    def serving(self, port: int = 0) -> AbstractAsyncContextManager[str]:
        """Serve on the current event loop, giving the origin."""
        return server.serving(self.handle, port)

    def running(self, port: int = 0) -> AbstractContextManager[str]:
        """Serve in a thread, giving the origin."""
        return server.running(self.handle, port)

    async def handle(
        self, method: str, path: str, query: str, headers: dict[str, str], raw: bytes
    ) -> tuple[Seen, Playback]:
        routed = routes.route(method, path, query, headers)
        if not routed and (
            served := await self.batches.serve(method, path, query, headers, raw, self.api_key)
        ):
            return served
        seen = routed or Seen("openai-chat", "", path, query, headers)
        seen.raw = raw
        x = Exchange(seen, self.account, secrets.token_hex(8))
        try:
            try:
                if routed is None:
                    raise Refused(f"The simulator has no route for {method} {path}.", 404)
                built_in = self._admit(x)
            finally:
                if self.record and not self._is_demo(seen.model):
                    self._seen.append(seen)
            answer = await self._choose(seen, built_in)
        except Refused as refused:
            seen.refusal, answer = str(refused), refused.answer
        if isinstance(answer, Reply):
            x.remember_calls(answer)
        if self._is_demo(seen.model):  # A serving gateway must not accumulate its users' histories.
            x.account = replace(self.account, stores=False)
        return seen, prepare(answer, x)

    def _is_demo(self, model: str) -> bool:
        return model.startswith("demo") and model not in self._scripts and model not in self._standing

    def _admit(self, x: Exchange) -> Raw | None:
        """Read and check the request. Returns the answer if it is of a kind that needs no script."""
        seen, wire = x.seen, BY_NAME[x.seen.wire]
        try:
            if seen.action != "list":
                _parse(seen)
            if self.api_key is not None:
                routes.check_key(seen, self.api_key)
            if seen.action == "list":
                return Raw(dump(wire.listing(sorted({*self.models, *self._scripts, *self._standing}))))
            need(seen.model, "model: Field required", param="model")
            if seen.action in relayed.ROUTES:
                if self.strict:
                    relayed.check(seen)
                return None
            wire.read(x)
            if self.strict:
                wire.check(x)
            return None if seen.action == "generate" else Raw(dump(wire.measure(x)), headers=x.reply_headers)
        # The wires index the body freely: a body of the wrong shape is the caller's 400, not our crash.
        except KeyError as error:
            raise Refused(f"{error.args[0]}: Field required") from error
        except (AttributeError, IndexError, TypeError, ValueError, RecursionError) as error:
            raise Refused(f"The request body does not have this API's shape: {error}") from error

    async def _choose(self, seen: Seen, built_in: Raw | None) -> Answer:
        queue = self._scripts.get(seen.model)
        entry = queue[0] if queue else self._standing.get(seen.model)
        if built_in and not isinstance(entry, Refuse | Raw):
            return built_in
        if queue:
            queue.popleft()
        if entry is None:
            if self._is_demo(seen.model):
                return demo.answer(seen)
            state = "has no script" if queue is None else "has exhausted its script"
            raise Refused(f"The simulator {state} for model '{seen.model}'.")
        if not callable(entry):
            return entry
        try:
            result = entry(seen)
            answer = await result if inspect.isawaitable(result) else result
        except Exception as error:  # This is a 400, so that a failed assertion is reported and not retried.
            raise Refused(f"The script for model '{seen.model}' raised {error!r}.") from error
        need(isinstance(answer, Answer), f"The script for model '{seen.model}' returned {answer!r}.")
        return answer


def _parse(seen: Seen) -> None:
    is_form = seen.headers.get("content-type", "").startswith("multipart/")
    body = relayed.read_form(seen) if is_form else json.loads(seen.raw)
    need(isinstance(body, dict), "The request body must be a JSON object.")
    seen.body = body
    if not seen.model and isinstance(body.get("model"), str):
        seen.model = body["model"]
    if seen.wire not in ("gemini", "bedrock"):
        seen.stream = body.get("stream") is True
