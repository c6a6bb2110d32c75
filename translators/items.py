"""The transcript and the request around it, in a form that belongs to no API or provider.

Apart from `exact`, `unsigned`, `receipts` and `parsed`, nothing here is changed once it is built; use
`dataclasses.replace`. The classes are not frozen only because frozen ones are three times slower to make, and
a history makes hundreds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from translators.json_text import loads_exact

Json = dict[str, Any]


@dataclass(slots=True)
class Text:
    text: str
    cache: Json | None = None  # A prompt-cache marker, in the form of `cache_control`.


@dataclass(slots=True)
class Media:
    """An image, sound or document, given by one of `data` (base64), `url` and `file_id`."""

    mime: str
    data: str = ""
    url: str = ""
    file_id: str = ""
    name: str = ""
    detail: str = ""
    cache: Json | None = None

    @property
    def kind(self) -> str:
        """One of "image", "audio", "video", "pdf", "text" and "file"."""
        family = self.mime.partition("/")[0]
        if family in ("image", "audio", "video", "text"):
            return family
        return {"application/pdf": "pdf", "application/json": "text"}.get(self.mime, "file")

    @property
    def address(self) -> str:
        return self.url or f"data:{self.mime};base64,{self.data}"


Part = Text | Media


@dataclass(slots=True)
class Origin:
    """Where opaque data was made. `prefix` is a hash of what preceded it, if the model binds that."""

    provider: str
    wire: str
    model: str
    prefix: str = ""


# A client's history holds this as OpenAI writes it, and nothing says which account or model made it.
CLIENT_COPY = Origin("", "", "")


@dataclass(slots=True, kw_only=True)
class _Item:
    """What the gateway knows about an item. Only `receipts` is stored or compared."""

    receipts: Sequence[str] = ()  # These are digests of texts that guards need not see again.
    exact: bool = field(default=False, compare=False)  # It is as the model made it, and needs no recall.
    unsigned: bool = field(default=False, compare=False)  # A provider refused its signature.
    source: "Native | None" = field(default=None, compare=False, repr=False)  # The client's own words for it.


@dataclass(slots=True)
class Message(_Item):
    role: Literal["system", "user", "assistant"]
    parts: list[Part]
    name: str = ""
    phase: str = ""  # Either "commentary" or "final_answer", from models that tell them apart.


@dataclass(slots=True)
class Reasoning(_Item):
    text: str
    signature: str = ""
    form: str = ""  # The wire's own note of how to send the signature back.
    origin: Origin | None = None


@dataclass(slots=True)
class Call(_Item):
    id: str
    name: str
    arguments: str  # The arguments as the model wrote them, which is not always valid JSON.
    server: str = ""  # The label of the tool server that ran the call. It is empty if the client runs it.
    native_id: str = ""  # The provider's id for the call, if the client was shown another.
    cache: Json | None = None
    namespace: str = ""  # The provider put the tool in this namespace when a result loaded it.
    # The arguments as an object, once they have been read. `replace` clears it, so it is never stale.
    parsed: Json | None = field(default=None, init=False, compare=False, repr=False)

    def input(self) -> Json | None:
        """The arguments, or None unless they are a JSON object. Callers share it, and must not change it."""
        if self.parsed is None:
            self.parsed = parse_arguments(self.arguments)
        return self.parsed


@dataclass(slots=True)
class Result(_Item):
    call_id: str
    parts: list[Part]
    error: bool = False
    loads: list[str] | None = None  # The deferred tools that this result makes callable.
    resumed: str = ""  # The call's id in the later turn that ran it after an approval, or "denied".
    cache: Json | None = None


@dataclass(slots=True)
class Native(_Item):
    """A piece in one wire's own words, which goes unchanged to where it came from and nowhere else.

    As an item, it is a block that only its provider can read, such as a search that it ran itself. As a
    `source`, it is the request or the message that a client wrote in a wire's dialect.
    """

    block: Json
    origin: Origin | None = None
    positions: range = field(default=range(0), compare=False)  # The item's blocks in a source message.


@dataclass(slots=True)
class Reclaim(_Item):
    """From here on, these earlier calls' results are shortened, or their whole rounds are left out."""

    shortened: list[str]
    dropped: list[str]
    signed: bool = False  # A provider refused a signature, so all that was signed before is left out too.


@dataclass(slots=True)
class Anchor(_Item):
    """A provider's `account` keeps the transcript so far, whose hash is `digest`, under this `id`."""

    id: str
    account: str
    digest: str


Item = Message | Reasoning | Call | Result | Native | Reclaim | Anchor


GATEWAY_SERVER = "turngate"  # This is the label of the gateway's own tool search.
CALL_ID_PREFIX = "call_"  # Every id that the gateway gives a call begins with this.
BuiltIn = Literal["shell", "local_shell", "apply_patch", "computer", "computer_use_preview"]


@dataclass(slots=True)
class Tool:
    """A function. Other kinds of client tool are written as one, and `kind` says how to show its calls.

    A "native" tool is only a name. Its declaration is in the request's `source`.
    """

    name: str  # The name includes the namespace, and is unique in the request.
    description: str
    schema: Json
    strict: bool | None = False  # None leaves the choice to the provider.
    kind: Literal["function", "custom", "tool_search", "native"] | BuiltIn = "function"
    namespace: str = ""
    grammar: Json | None = None  # A custom tool's `format`.
    server: str = ""
    deferred: bool = False
    cache: Json | None = None
    declaration: Json | None = None  # A built-in tool's entry in Responses' `tools`.


@dataclass(slots=True)
class Format:
    """Structured output. Without a schema, any JSON object will do."""

    schema: Json | None = None
    name: str = "answer"
    description: str = ""
    strict: bool = False

    def to_json(self) -> Json:
        """The fields of OpenAI's `json_schema` format."""
        described = {"description": self.description} if self.description else {}
        return {"name": self.name, **described, "schema": self.schema, "strict": self.strict}


@dataclass(slots=True)
class Request:
    items: list[Item]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str = ""  # The one tool that a "required" choice must call.
    forced_server: str = ""  # The label of the server whose tool must be called, if the client named one.
    allowed_tools: frozenset[str] | None = None  # The model may call only these of `tools`.
    parallel_calls: bool = True
    one_call: bool = False  # The reply has room for one call, so the gateway leaves out any others.
    max_tokens: int | None = None
    effort: str = ""  # One of EFFORTS, or empty for the model's default.
    budget: int | None = None  # The client's limit on reasoning tokens.
    thinking: Json | None = (
        None  # The client's `thinking` field, which `effort` and `budget` already reflect.
    )
    stated_effort: str = ""  # The effort that the client gave beside that field.
    format: Format | None = None
    web_search: Json | None = None  # The options of Responses' `web_search` tool.
    hosted_tools: list[Json] = field(default_factory=list)  # Tools other than web search that OpenAI runs.
    params: Json = field(default_factory=dict)  # Sampling and similar parameters, by their Chat names.
    extra: Json = field(default_factory=dict)  # Request fields that the gateway does not know.
    keep: bool = False  # The provider is to store the reply, so that a later step can chain to it.
    previous: str = ""  # The provider's id for the last reply that it stored. Only later items are sent.
    source: Native | None = None  # The whole request, if the client wrote it in a wire's own dialect.
    source_headers: dict[str, str] = field(default_factory=dict)  # These belong with the source.
    # These are in the source alone. True marks one without which the request makes no sense.
    untranslated: dict[str, bool] = field(default_factory=dict)
    client_loads_tools: bool = False  # The client's own results load its deferred tools.
    # By provider/model, these hold the operator's values for the settings that this request leaves out.
    defaults: dict[str, "Request"] = field(default_factory=dict)


EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def is_signed(item: Item) -> bool:
    """Whether a provider may refuse this item for its signature, and the history makes sense without it."""
    if isinstance(item, Reasoning):
        return bool(item.signature or item.source)
    # A block that the client wrote, such as a summary of its history, is more than a signature.
    return isinstance(item, Native) and not item.source


def text_of(parts: list[Part]) -> str:
    return "\n\n".join([part.text for part in parts if isinstance(part, Text)])


def parts_of(items: list[Item]) -> list[Part]:
    """The parts of all the messages among `items`, in order."""
    return [part for item in items if isinstance(item, Message) for part in item.parts]


def only_text(parts: list[Part]) -> bool:
    return Media not in map(type, parts)


def without_blanks(parts: list[Part]) -> list[Part]:
    """Leave out blank text, which Anthropic and Bedrock refuse."""
    kept: list[Part] = []  # There is usually one part, and a comprehension would cost a call of its own.
    for part in parts:
        if type(part) is not Text or (part.text and not part.text.isspace()):
            kept.append(part)
    return kept


def contents_of(parts: list[Part]) -> list[str]:
    """What identifies each part in a hash. Cache markers are left out, since they move between requests."""
    return [part.text if isinstance(part, Text) else part.data or part.url or part.file_id for part in parts]


def parse_arguments(arguments: str) -> Json | None:
    """A call's arguments, or None unless they are a JSON object."""
    try:
        value = loads_exact(arguments.encode() or b"{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def free_text(arguments: str) -> str:
    """The input of a custom tool's call, which a transcript holds as the one argument of a function."""
    text = (parse_arguments(arguments) or {}).get("input")
    return text if isinstance(text, str) else arguments


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()
