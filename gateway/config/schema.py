"""Every key of turngate.yaml. The docstrings here become the reference in docs/configuration.md."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from gateway.config.grants import KeyConfig, TeamGrants
from gateway.config.section import (
    Address,
    Count,
    Days,
    Dollars,
    File,
    Headers,
    Names,
    NonNegative,
    Positive,
    Seconds,
    Secret,
    Section,
    Some,
    as_list,
)
from translators.fit.profiles import WireName

Group = Annotated[dict[str, Positive], Field(min_length=1)]


def _as_groups(targets: Any) -> Any:
    listed = [targets] if isinstance(targets, str | dict) else targets
    if not isinstance(listed, list):
        return listed
    return [{each: 1} if isinstance(each, str) else each for each in listed]


class ProviderConfig(Section):
    preset: str | None = None
    """The known provider whose wire, address and quirks to use. Defaults to this provider's name."""
    wire: WireName | None = None
    """The protocol to speak."""
    base_url: Address | None = None
    """As in that vendor's SDK: with `/v1` for OpenAI's wires, the bare origin for the others."""
    api_key: Secret | None = None
    """`none` sends no key. A preset at its own address defaults to its usual environment variable."""
    headers: Headers = Field(default_factory=dict)
    """Sent with every request."""
    continuity: bool | None = None
    """Whether to chain by response id on the Responses wire, which makes the provider keep the data."""
    batches: bool = True
    """Anthropic, Gemini and OpenAI: use its own batch API. If not, a batch's lines run as turns."""
    project: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.:-]*$")] | None = None
    """Vertex: the Google Cloud project."""
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None
    """Vertex: the location (default `global`). Bedrock: the AWS region (default `us-east-1`)."""
    credentials_file: File | None = None
    """Vertex: a service account's JSON key. Without it or `api_key`, Google's discovery runs."""
    aws_access_key_id: Secret | None = None
    """Bedrock: for SigV4. Without it or `api_key`, AWS's discovery runs."""
    aws_secret_access_key: Secret | None = None
    """Bedrock: goes with `aws_access_key_id`."""
    aws_session_token: Secret | None = None
    """Bedrock: for temporary credentials."""
    deployments: dict[str, str] = Field(default_factory=dict)
    """The model that a deployment's name stands for, as in `prod: gpt-6-sol`, for its profile and price."""


class ToolConfig(Section):
    url: Address | None = None
    """An MCP server over HTTP."""
    headers: Headers = Field(default_factory=dict)
    """Sent to `url`. `{user}` in a value becomes the end user."""
    command: Annotated[Names, Field(min_length=1)] | None = None
    """An MCP server over stdio: the program and its arguments. No shell is involved."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """Given to `command`, which inherits only PATH, HOME and the like."""
    python: File | None = None
    """A file of functions marked with `gateway.tool`."""
    shared: bool = False
    """One MCP session serves every key. Otherwise each key has its own."""
    serial: Some = False
    """The tools that never run beside another call of the same step; `true` is all."""
    idempotent: Some = False
    """The tools that run only once in a turn for equal arguments; `true` is all."""
    require_approval: Some = False
    """The tools whose calls the client must approve; `true` is all."""
    defer_loading: bool = False
    """Leave the tools out of the prompt until the model finds them with `search_tools`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.url, self.command, self.python)) != 1:
            raise ValueError("expected exactly one of url, command and python")
        if self.headers and not self.url:
            raise ValueError("headers go only with url")
        if self.env and not self.command:
            raise ValueError("env goes only with command")
        return self


class GuardConfig(Section):
    python: File
    """A file of functions marked with `gateway.guard`."""
    timeout: Seconds = 10
    """Seconds for one call of a function. The request fails if it takes longer."""


class TurnConfig(Section):
    max_steps: Count | None = 20
    """Model calls in one turn."""
    request_timeout: Seconds | None = 600
    """One attempt, from its start to its last byte."""
    idle_timeout: Seconds | None = 300
    """Between frames of a provider's stream. Pings and comments don't count."""
    tool_timeout: Seconds | None = 300
    """One tool call."""
    lifetime: Seconds | None = 3600
    """The whole turn."""
    heartbeat: Seconds | None = 15
    """The longest silence on a client's stream, and so the longest wait for its headers."""
    send_timeout: Seconds | None = 60
    """How long a client may refuse to read before it is dropped."""
    first_output_timeout: Seconds | None = 60
    """How long a provider's stream may say nothing at first, when there is another target to try."""
    max_tool_calls: Count | None = None
    """Server tool calls in one turn."""
    parallel_tools: Count | None = 8
    """Calls of one step that run at once."""
    max_tool_output: Annotated[int, Field(ge=100)] | None = 262144
    """Characters of one tool result. A longer one keeps its head and tail."""
    tool_failures: Count | None = 3
    """Failures after which a tool is refused for the rest of the turn."""
    tool_failures_mode: Literal["consecutive", "total"] = "consecutive"
    """Whether a success resets a tool's count of failures."""
    defer_above: Annotated[int, Field(ge=0)] | None = 100
    """With more server tools than this, all are left out of the prompt until the model finds them."""
    context_window: Count | None = None
    """Tokens that the prompt is kept within, if fewer than the model's window."""
    before_step: Annotated[str, Field(pattern=r"^.+\.py:\w+$")] | None = None
    """`FILE.py:FUNCTION`, called between steps. It can raise the cap and add a nudge."""
    before_step_timeout: Seconds = 30
    """One call of the `before_step` function."""
    max_steps_ceiling: Count = 100
    """The most that `before_step` can raise `max_steps` to."""


class RetryConfig(Section):
    attempts: Count = 3
    """Tries of one step at each target."""
    backoff: NonNegative = 0.5
    """The first wait, in seconds. It doubles each time, with jitter."""


class CacheConfig(Section):
    ttl: Annotated[float, Field(gt=0, le=365 * 86400)] = 3600
    """Seconds for which a reply is kept."""
    max_entry: Count = 1024 * 1024
    """Bytes in the largest reply that is kept."""


def _on_or_off(cache: Any) -> Any:
    """A value from the environment is a string."""
    return {"true": {}, "false": None}.get(str(cache).lower(), cache)


class AliasConfig(Section):
    targets: Annotated[
        list[Group],
        BeforeValidator(_as_groups, json_schema_input_type=str | Group | list[str | Group]),
        Field(min_length=1),
    ]
    """`provider/model` names, in order of preference. An entry `{a/x: 3, b/y: 1}` is a weighted group."""
    tools: Names = Field(default_factory=list)
    """Tool servers that every request to this alias gets."""
    context_fallbacks: Names = Field(default_factory=list)
    """Aliases or `provider/model` names that are tried only when the prompt is too long for the targets."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Defaults for what a request leaves out, as Chat Completions spells them, such as `temperature`."""
    guards: Names = Field(default_factory=list)
    """Guards that apply to every request to this alias."""
    turn: TurnConfig = Field(default_factory=TurnConfig)
    """Limits that replace the top-level ones."""
    stream_arguments: bool | None = None
    """Replaces the top-level setting."""
    cache: Annotated[
        CacheConfig | None, BeforeValidator(_on_or_off, json_schema_input_type=bool | CacheConfig | None)
    ] = None
    """Answer a repeated request from the response cache. `true` turns it on with the defaults."""
    native_compaction: bool = False
    """Use OpenAI's own compaction if every target is OpenAI. Only OpenAI can continue from it."""

    @property
    def weights(self) -> dict[str, tuple[int, float]]:
        """Each target's place in the order, and its weight there."""
        found: dict[str, tuple[int, float]] = {}
        for rank, group in enumerate(self.targets):
            found |= {name: (rank, weight) for name, weight in group.items() if name not in found}
        return found


class TokenPrices(Section):
    input: Dollars
    """US dollars for a million tokens, as are the others."""
    output: Dollars = 0
    """The price of output tokens, reasoning included."""
    cache_read: Dollars | None = None
    """Defaults to `input`."""
    cache_write: Dollars | None = None
    """A write with the provider's shortest lifetime. Defaults to `input`."""
    cache_write_1h: Dollars | None = None
    """Defaults to `cache_write`."""
    cache_write_12h: Dollars | None = None
    """Defaults to `cache_write`."""


class PriceConfig(TokenPrices):
    service_tiers: dict[str, TokenPrices] = Field(default_factory=dict)
    """The keys above for each service tier, such as `flex` or `priority`, that has other prices."""


class MediaPriceConfig(Section):
    input: Dollars = 0
    """US dollars for a million tokens of text. A request costs the sum of all the prices here."""
    output: Dollars = 0
    """For a million tokens of output."""
    input_audio: Dollars | None = None
    """For a million tokens of sound that is sent. Defaults to `input`."""
    input_image: Dollars | None = None
    """For a million tokens of images that are sent. Defaults to `input`."""
    output_image: Dollars | None = None
    """For a million tokens of images that are made. Defaults to `output`."""
    minute: Dollars = 0
    """For a minute of sound that is transcribed or translated."""
    characters: Dollars = 0
    """For a million characters that are spoken."""
    image: Dollars = 0
    """For each image that is made."""
    request: Dollars = 0
    """For each request."""


class CooldownConfig(Section):
    failures: Count | None = 3
    """Steps in a row that must fail at a target for it to be tried last. `null` is never."""
    seconds: Seconds = 30
    """How long the target is tried last, before one turn probes it."""


class ShutdownConfig(Section):
    delay: Annotated[int, Field(ge=0)] = 0
    """Seconds after SIGTERM for which `/readyz` fails and requests are still accepted."""
    drain: NonNegative = 25
    """Seconds that running turns get to finish once the port has closed."""


class WebSocketConfig(Section):
    enabled: bool = True
    """Serve Responses over WebSockets. If not, a handshake gets a 426, and Codex falls back to HTTP."""
    idle: Annotated[float, Field(gt=0)] | None = 900
    """Seconds with no response running, after which a socket is closed."""
    lifetime: Annotated[float, Field(gt=0)] | None = 3600
    """Seconds after which a socket is closed, once its running response has ended."""
    memory: Count = 16 * 1024 * 1024
    """Bytes of history that one socket remembers under `store: false`."""
    max_connections: Count = 1024
    """Open sockets in one process. One more gets a 426."""


class BatchesConfig(Section):
    concurrency: Count = 8
    """Lines that one process runs as turns at once, for all its batches together."""
    lines_per_second: Positive = 20
    """Lines that one process begins as turns each second."""
    poll: Seconds = 30
    """Seconds between looks at a provider's own batch."""
    max_lines: Count = 50_000
    """Lines in one batch."""


class FetchConfig(Section):
    enabled: bool = False
    """Fetch a file's URL for a model that can't. Only public addresses are reached."""
    max_bytes: Count = 20 * 1024 * 1024
    """All the files of one turn together."""
    timeout: Seconds = 20
    """Seconds to fetch all the files of one step."""


class RetentionConfig(Section):
    responses: Days = 30
    """Stored responses, and calls that wait for approval."""
    recall: Days = 7
    """Hidden tool rounds and signed reasoning."""
    conversations: Days = None
    """From a conversation's last turn."""
    files: Days = 30
    """Uploaded files that set no `expires_after`, and ended batches with their results."""
    turns: Days = 14
    """The record of each turn."""


class TelemetryConfig(Section):
    metrics_token: Secret | None = None
    """A bearer token that `/metrics` then requires. It also opens `/v1/metrics`."""
    otlp_endpoint: Address | None = None
    """Where to send traces, as OTLP over HTTP. `OTEL_EXPORTER_OTLP_ENDPOINT` works too."""
    log_turns: bool = True
    """Write one JSON line to standard output for each turn, other request to a provider, and refusal."""
    bodies: bool = False
    """Keep requests and replies in turn records, for the console. Never with `store: false`."""


class Config(Section):
    providers: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], ProviderConfig] = Field(default_factory=dict)
    """Hosts that serve models, by name. Known ones also switch on from their usual environment variables."""
    models: dict[str, AliasConfig] = Field(default_factory=dict)
    """Aliases. A `*` in one is passed on to its targets. `provider/model` and a vendor's name need none."""
    aliases_only: bool = False
    """Refuse every model name that is not an alias."""
    tools: dict[str, ToolConfig] = Field(default_factory=dict)
    """Tool servers, by label."""
    guards: dict[str, GuardConfig] = Field(default_factory=dict)
    """Checks on the text that goes in and out, by name. An alias, a team or a key attaches them."""
    turn: TurnConfig = Field(default_factory=TurnConfig)
    """Limits on a turn. Times are in seconds, and `null` is no limit."""
    retry: RetryConfig = Field(default_factory=RetryConfig)
    """How a provider's transient failures are retried."""
    cooldown: CooldownConfig = Field(default_factory=CooldownConfig)
    """When an alias's target is taken to be unhealthy."""
    keys: dict[str, KeyConfig] = Field(default_factory=dict)
    """Callers, by name. With none, the gateway is open and listens only on loopback."""
    teams: dict[str, TeamGrants] = Field(default_factory=dict)
    """Teams, by name. Their keys share these limits and budgets."""
    store: SecretStr = SecretStr("sqlite:///turngate.db")
    """`sqlite:///PATH` or `postgresql://...`."""
    redis: SecretStr | None = None
    """`redis://...`, through which workers and replicas share rate limits, reservations and the cache."""
    prices: dict[str, PriceConfig] = Field(default_factory=dict)
    """Prices that replace or add to the bundled ones, by a glob on `model` or `provider/model`."""
    media_prices: dict[str, MediaPriceConfig] = Field(default_factory=dict)
    """Prices on the audio, image and moderation routes, by the same patterns. They override `prices`."""
    retention: RetentionConfig = Field(default_factory=RetentionConfig)
    """Days for which things are kept. `null` is until they are deleted."""
    file_quota: Count = 1024**3
    """Bytes of files that each key may keep."""
    cache_size: Count = 64 * 1024 * 1024
    """Bytes in the response cache: in Redis if there is one, and else in each process."""
    recall: bool = True
    """Remember the tool rounds and reasoning that clients drop, and put them back."""
    seal_keys: Annotated[list[Annotated[SecretStr, Field(min_length=16)]], BeforeValidator(as_list)] = Field(
        default_factory=list
    )
    """Secrets for `encrypted_content`: the first seals and all open. With none, one is made and stored."""
    telemetry: TelemetryConfig = Field(default_factory=TelemetryConfig)
    """Metrics, traces and logs."""
    profiles: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Overrides of what models accept, by a glob on `model` or `provider/model`."""
    stream_arguments: bool | None = None
    """Stream a client's call while the model writes it. If this is unset, Messages and WebSockets do."""
    unsupported: Literal["warn", "reject"] = "warn"
    """Whether a parameter that a model can't take is adapted with a warning, or gets a 400."""
    fetch: FetchConfig = Field(default_factory=FetchConfig)
    """Fetching the files that clients name by URL."""
    mcp_urls: Names = Field(default_factory=list)
    """Addresses that a request may give as its own `server_url`. Each allows the paths under it."""
    shutdown: ShutdownConfig = Field(default_factory=ShutdownConfig)
    """How the gateway stops on SIGTERM."""
    websocket: WebSocketConfig = Field(default_factory=WebSocketConfig)
    """Responses over WebSockets."""
    batches: BatchesConfig = Field(default_factory=BatchesConfig)
    """How batches are run."""
    max_turns: Count = 4096
    """Turns and other requests to providers, in flight in one process. One more gets a 503."""
    cors: Names = Field(default_factory=list)
    """Origins whose pages may call the gateway, such as `https://app.example.com`."""
    max_body: Count = 64 * 1024 * 1024
    """Bytes in one request, with the stored items, history and files that it names."""
    max_upload: Count = 256 * 1024 * 1024
    """Bytes in one multipart request. Its files wait on disk, under `TMPDIR`."""
    ca_bundle: File | None = None
    """Certificates to trust upstream, beside the usual ones. `SSL_CERT_FILE` is honoured too."""
    allowed_hosts: Names = Field(default_factory=list)
    """Without keys, the `Host` names to answer to, beside loopback."""

    _folder: Path = Path()

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder", Path())

    def limits(self, alias: str) -> TurnConfig:
        """The top-level limits, with those that the alias sets."""
        own = self.models[alias].turn
        return self.turn.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    @property
    def folder(self) -> Path:
        """Where the file is. Paths in it are relative to this."""
        return self._folder
