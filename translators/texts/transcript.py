"""Rewrite the texts in a transcript's items. An item that keeps all its texts is returned itself."""

from dataclasses import replace

from translators.items import Call, Item, Json, Message, Native, Part, Reasoning, Result, Text
from translators.texts.body import rewrite_content
from translators.texts.data import Author, Change, rewrite_arguments, rewrite_file
from translators.transcript.compaction import summary_in
from translators.transcript.packing import pack, unpack


def rewrite_items(items: list[Item], change: Change) -> list[Item]:
    return [item if (new := _item(item, change)) == item else new for item in items]


def rewrite_parts(parts: list[Part], author: Author, change: Change) -> list[Part]:
    return [
        replace(part, text=change(author, part.text))
        if isinstance(part, Text)
        else replace(
            part, data=rewrite_file(part.data, part.mime, author, change), name=change(author, part.name)
        )
        for part in parts
    ]


def _item(item: Item, change: Change) -> Item:
    match item:
        case Message():
            author: Author = "model" if item.role == "assistant" else "client"
            return replace(item, parts=rewrite_parts(item.parts, author, change))
        case Result():
            return replace(item, parts=rewrite_parts(item.parts, "tool", change))
        case Call():
            return replace(item, arguments=rewrite_arguments(item.arguments, "model", change))
        case Reasoning() if (text := change("model", item.text)) != item.text:
            return Reasoning(text)  # The signature no longer fits, and may hold the old text itself.
        case Native() if summary_in([item]):
            return replace(item, block=_summary(item.block, change))
        case Native():
            return replace(item, block=rewrite_content(item.block, "model", change))
    return item


def _summary(block: Json, change: Change) -> Json:
    held = {name: pack(rewrite_items(unpack(block[name]), change)) for name in ("items", "system", "user")}
    return block | held | {"tools": rewrite_content(block.get("tools", []), "client", change)}
