"""Bedrock's Converse and ConverseStream, and the way to its embeddings."""

import json
from collections.abc import Iterator
from typing import Any

from ..exchange import Exchange
from ..framing import Frame, aws_frame, dump
from ..rules import between, matches, need, one_of, only, unique, words
from ..schemas import check_tool_schemas
from ..script import Block, Call, Json, Refuse, Reply, Text, Thinking, Usage
from . import bedrock_embeddings, claude, media, vendors


def _frame(name: str, payload: bytes, kind: str = "event") -> bytes:
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return aws_frame(headers, payload)


STREAM_TYPE = "application/vnd.amazon.eventstream"
PING = b""
GARBAGE = _frame("contentBlockDelta", b'{"contentBlockIndex":0,"del')

FIELDS = words(
    "messages system inferenceConfig toolConfig guardrailConfig projectIdentifier promptVariables "
    "additionalModelRequestFields additionalModelResponseFieldPaths requestMetadata performanceConfig "
    "serviceTier outputConfig"
)
BLOCKS = words(
    "text image document video audio toolUse toolResult guardContent cachePoint reasoningContent "
    "citationsContent searchResult toolAddition toolRemoval"
)
NAME = "[a-zA-Z0-9_-]{1,64}"
EXCEPTIONS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def _tools(body: Json) -> list[Json]:
    return list((body.get("toolConfig") or {}).get("tools", []))


def _each(blocks: list[Json], kind: str) -> list[Any]:
    return [block[kind] for block in blocks if kind in block]


def _turns(x: Exchange) -> list[claude.Turn]:
    def unmarked(blocks: list[Json]) -> list[Json]:
        return [block for block in blocks if "cachePoint" not in block]

    body = x.seen.body
    head = [unmarked(body.get("system") or []), unmarked(_tools(body))]
    return claude.turns(x, head, [(m["role"], unmarked(m["content"])) for m in body["messages"]])


def _reasoning(content: Json) -> tuple[str | None, str]:
    if "redactedContent" in content:
        return None, content["redactedContent"]
    return content["reasoningText"]["text"], content["reasoningText"].get("signature", "")


def read(x: Exchange) -> None:
    seen = x.seen
    if seen.action == "embed":
        return
    seen.tools = [spec["name"] for spec in _each(_tools(seen.body), "toolSpec")]
    for text in _each(seen.body.get("system") or [], "text"):
        seen.add_text("system", text)
    for turn in _turns(x):
        for block in turn.blocks:
            if "text" in block:
                seen.add_text(turn.role, block["text"])
            elif use := block.get("toolUse"):
                seen.add_call(use["name"], use["input"], use["toolUseId"])
            elif result := block.get("toolResult"):
                parts = result["content"]
                seen.add_result(
                    "".join(json.dumps(p["json"]) if "json" in p else p.get("text", "") for p in parts)
                )
            elif "reasoningContent" in block:
                seen.signatures.append(_reasoning(block["reasoningContent"])[1])


def check(x: Exchange) -> None:
    if x.seen.action == "embed":
        return bedrock_embeddings.check(x)
    body = x.seen.body
    only(body, FIELDS)
    config = body.get("inferenceConfig") or {}
    only(config, ("maxTokens", "temperature", "topP", "stopSequences"), "inferenceConfig")
    between(config.get("maxTokens"), 1, 1_000_000, "inferenceConfig.maxTokens")
    between(config.get("temperature"), 0, 1, "inferenceConfig.temperature")
    between(config.get("topP"), 0, 1, "inferenceConfig.topP")
    need(all(_each(body.get("system") or [], "text")), "system: text must have length of at least 1")
    forced = _check_tools(body)
    _check_messages(x)
    _check_files(x)
    _check_schemas(x)

    extra = body.get("additionalModelRequestFields") or {}
    vendors.check_bedrock(x.seen.model, config, extra)
    native = {"max_tokens": config.get("maxTokens"), "temperature": config.get("temperature")}
    turns = _turns(x)
    prefill = turns[-1].role == "assistant"
    claude.check_parameters(
        x.seen.model, native | {"top_p": config.get("topP")} | extra, forced=forced, prefill=prefill
    )
    blocks = [
        *_tools(body),
        *(body.get("system") or []),
        *(b for m in body["messages"] for b in m["content"]),
    ]
    claude.check_breakpoints([point.get("ttl", "5m") for point in _each(blocks, "cachePoint")])
    _check_thinking(x, turns, extra.get("thinking") or {})


def _check_tools(body: Json) -> bool:
    """Returns whether the request forces a call."""
    if "toolConfig" not in body:
        blocks = [block for message in body["messages"] for block in message["content"]]
        need(
            not _each(blocks, "toolUse") and not _each(blocks, "toolResult"),
            "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
        )
        return False
    only(body["toolConfig"], ("tools", "toolChoice"), "toolConfig")
    need(_tools(body), "toolConfig.tools: Member must have length greater than or equal to 1")
    for tool in _tools(body):
        only(tool, ("toolSpec", "systemTool", "cachePoint"), "toolConfig.tools")
    specs = _each(_tools(body), "toolSpec")
    names = [spec["name"] for spec in specs]
    unique(names, "toolConfig.tools: The tool is already defined")
    for i, spec in enumerate(specs):
        where = f"toolConfig.tools.{i}.toolSpec"
        only(spec, ("name", "description", "inputSchema", "strict"), where)
        matches(spec["name"], NAME, f"{where}.name")
        need(spec.get("description") != "", f"{where}.description: Member must have length of at least 1")
        need(
            spec["inputSchema"]["json"].get("type") == "object", f"{where}.inputSchema.json.type: not object"
        )
    choice = body["toolConfig"].get("toolChoice") or {"auto": {}}
    only(choice, ("auto", "any", "tool"), "toolConfig.toolChoice")
    need(
        "tool" not in choice or choice["tool"]["name"] in names, "toolChoice names a tool that is not defined"
    )
    return "auto" not in choice


def _check_schemas(x: Exchange) -> None:
    body, model = x.seen.body, claude.identify(x.seen.model)
    specs, output = _each(_tools(body), "toolSpec"), None
    tools = [(spec["inputSchema"]["json"], bool(spec.get("strict"))) for spec in specs]
    if text_format := (body.get("outputConfig") or {}).get("textFormat"):
        schema = text_format["structure"]["jsonSchema"]["schema"]
        need(isinstance(schema, str), "outputConfig.textFormat.structure.jsonSchema.schema must be a string")
        output = json.loads(schema)
    # Bedrock enforces no schema for these models, though Anthropic does.
    if model and (model.line == "fable" or model == claude.Model("opus", (4, 1))):
        need(output is None, "output_config.format: Extra inputs are not permitted")
        need(not any(strict for _, strict in tools), "tools.custom.strict: Extra inputs are not permitted")
    check_tool_schemas("claude" if model else "other", tools, output)


def _check_files(x: Exchange) -> None:
    messages = x.seen.body["messages"]
    everything = [block for message in messages for block in message["content"]]
    nested = [block for result in _each(everything, "toolResult") for block in result["content"]]
    names = [document["name"] for document in _each(everything + nested, "document")]
    unique(names, "Messages can't contain duplicate document names")
    for name in names:
        matches(name, r"(?!.*\s\s)[a-zA-Z0-9\s()\[\]-]{1,200}", "document.name")
    for image in _each(everything + nested, "image"):
        if "bytes" in image["source"]:
            media.check_image(image["source"]["bytes"], f"image/{image['format']}", "image.source.bytes")
    for document in _each(everything + nested, "document"):
        if "bytes" in document["source"]:
            content = media.decode(document["source"]["bytes"], "document.source.bytes")
            if document.get("format") == "pdf":
                media.check_pdf(content, "document.source.bytes")
    if not claude.identify(x.seen.model):
        return
    need(not _each(everything + nested, "video"), "This model doesn't support the video content block.")
    for image in _each(everything + nested, "image"):
        need("s3Location" not in image["source"], "This model doesn't support the s3Uri field.")
    for i, message in enumerate(messages):
        results, where = _each(message["content"], "toolResult"), f"messages.{i}.content"
        need(
            not (results and _each(message["content"], "document")),
            f"{where}: a document can't be in the same turn as a toolResult block.",
        )
        for result in results:
            if result.get("status") == "error":
                claude.check_error_result(all(p.keys() <= {"text", "json"} for p in result["content"]), where)


def _check_messages(x: Exchange) -> None:
    messages = x.seen.body["messages"]
    need(messages and messages[0]["role"] == "user", "A conversation must start with a user message.")
    waiting: list[str] = []
    for i, message in enumerate(messages):
        role, blocks, where = message["role"], message["content"], f"messages.{i}.content"
        one_of(role, ("user", "assistant", "system"), f"messages.{i}.role")
        need(
            i == 0 or role != messages[i - 1]["role"],
            "A conversation must alternate between user and assistant roles.",
        )
        need(blocks, f"The content field in the Message object at messages.{i} is empty.")
        for j, block in enumerate(blocks):
            only(block, BLOCKS, f"{where}.{j}")
            need(len(block) == 1, f"The ContentBlock object at {where}.{j} must set exactly one key.")
            need(block.get("text") != "", f"The text field in the ContentBlock at {where}.{j} is blank.")
        texts = _each(blocks, "text")
        need(not texts or "".join(texts).strip(), f"{where}: text blocks must contain non-whitespace text")
        documents = _each(blocks, "document")
        need(not documents or texts, f"{where}: A text block must be included with documents.")
        need(
            len(documents) <= 5 and len(_each(blocks, "image")) <= 20,
            f"{where}: too many images or documents",
        )
        uses, results = _each(blocks, "toolUse"), _each(blocks, "toolResult")
        need(not uses or role == "assistant", f"{where}: only assistant messages can contain toolUse")
        for use in uses:
            matches(use["toolUseId"], "[a-zA-Z0-9_.:-]{1,64}", f"{where}.toolUse.toolUseId")
            matches(use["name"], NAME, f"{where}.toolUse.name")
            need(
                isinstance(use["input"], dict),
                f"The format of the value at {where}.toolUse.input is invalid.",
            )
        if role == "assistant":  # A hosted tool's result sits beside its call.
            hosted = {result["toolUseId"] for result in results}
            uses, results = [use for use in uses if use["toolUseId"] not in hosted], []
        answered = [result["toolUseId"] for result in results]
        missing = ", ".join(id for id in waiting if id not in answered)
        need(not missing, f"Expected toolResult blocks at {where} for the following Ids: {missing}")
        need(
            len(answered) == len(waiting),
            f"The number of toolResult blocks at {where} exceeds the toolUse blocks of previous turn.",
        )
        waiting = [use["toolUseId"] for use in uses]
        unique(waiting, f"The toolUse blocks at {where} contain duplicate Ids")
    need(not waiting, f"Expected toolResult blocks for the following Ids: {', '.join(waiting)}")


def _check_thinking(x: Exchange, turns: list[claude.Turn], thinking: Json) -> None:
    opening = None
    for turn in turns:
        for content in _each(turn.blocks, "reasoningContent"):
            text, signature = _reasoning(content)
            # Other vendors' models reason without signing.
            if signature or claude.identify(x.seen.model) or not x.account.accept_foreign:
                claude.check_signature(x, turn, text, signature, thinking)
        if turn.role == "assistant":
            opening = opening or turn
        elif turn.role == "user" and not _each(turn.blocks, "toolResult"):
            opening = None
    if opening and opening.blocks:
        calls = [Call(use["name"], use["input"]) for use in _each(opening.blocks, "toolUse")]
        claude.check_thinking_kept(x, opening, calls, "reasoningContent" in opening.blocks[0], thinking)


def _block(block: Block, index: int, x: Exchange) -> Json:
    match block:
        case Text(text):
            return {"text": text}
        case Thinking(redacted=True):
            return {"reasoningContent": {"redactedContent": claude.sign(x, block)}}
        case Thinking(text):
            return {"reasoningContent": {"reasoningText": {"text": text, "signature": claude.sign(x, block)}}}
        case Call(name):
            return {
                "toolUse": {
                    "toolUseId": x.call_id(block, "tooluse_", index),
                    "name": name,
                    "input": block.object,
                }
            }


def _stop(reply: Reply) -> str:
    return reply.stop_reason(end="end_turn", calls="tool_use", length="max_tokens", filter="content_filtered")


def _metadata(reply: Reply) -> Json:
    usage = reply.usage or Usage(0, 0)
    counts: Json = {
        "inputTokens": usage.uncached,
        "outputTokens": usage.output,
        "totalTokens": usage.input + usage.output,
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.cache_write,
    }
    if usage.cache_write:
        writes = {"1h": usage.cache_write_1h, "5m": usage.cache_write - usage.cache_write_1h}
        counts["cacheDetails"] = [{"ttl": ttl, "inputTokens": n} for ttl, n in writes.items() if n]
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def whole(reply: Reply, x: Exchange) -> Json:
    content = [
        _block(block, index, x)
        for index, block in enumerate(reply.blocks)
        if not isinstance(block, Call) or block.object is not None
    ]
    malformed = reply.stop == "end" and len(content) < len(reply.blocks)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "malformed_tool_use" if malformed else _stop(reply),
        **_metadata(reply),
    }


def _event(name: str, **fields: Any) -> bytes:
    return _frame(name, dump(fields | {"p": "abcdefgh"}))  # The real service pads every event.


def stream(reply: Reply, x: Exchange) -> Iterator[Frame]:
    yield Frame(_event("messageStart", role="assistant"))
    for index, block in enumerate(reply.blocks):
        deltas: list[Json]
        match block:
            case Text(text):
                deltas = [{"text": piece} for piece in reply.deltas(text)]
            case Thinking(redacted=True):
                deltas = [_block(block, index, x)]
            case Thinking(text):
                deltas = [{"reasoningContent": {"text": piece}} for piece in reply.deltas(text)]
                deltas.append({"reasoningContent": {"signature": claude.sign(x, block)}})
            case Call(name):
                start = {"toolUse": {"toolUseId": x.call_id(block, "tooluse_", index), "name": name}}
                yield Frame(_event("contentBlockStart", contentBlockIndex=index, start=start))
                pieces = reply.deltas(block.text) if block.arguments else [""]
                deltas = [{"toolUse": {"input": piece}} for piece in pieces]
        for delta in deltas:
            yield Frame(_event("contentBlockDelta", contentBlockIndex=index, delta=delta), "content")
        yield Frame(_event("contentBlockStop", contentBlockIndex=index))
    yield Frame(_event("messageStop", stopReason=_stop(reply)), "ending")
    yield Frame(_event("metadata", **_metadata(reply)), "ending")


def exception_name(refuse: Refuse) -> str:
    if refuse.code and refuse.code.endswith("Exception"):
        return refuse.code
    return EXCEPTIONS.get(refuse.status, "InternalServerException")


def error(refuse: Refuse) -> Json:
    return {"message": refuse.message}


def error_frames(refuse: Refuse, position: int) -> list[bytes]:
    name = exception_name(refuse).replace("ModelError", "ModelStreamError")
    return [_frame(name[0].lower() + name[1:], dump(error(refuse)), "exception")]


def measure(x: Exchange) -> Json:
    if x.seen.action == "embed":
        x.reply_headers["x-amzn-bedrock-input-token-count"] = str(bedrock_embeddings.token_count(x))
        return bedrock_embeddings.answer(x)
    return {"inputTokens": x.token_count()}


def listing(models: list[str]) -> Json:
    arn = "arn:aws:bedrock:us-east-1::foundation-model/"
    return {"modelSummaries": [{"modelId": name, "modelArn": arn + name} for name in models]}
