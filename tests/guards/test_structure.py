"""A guard that changes every text leaves the structure around the texts as it was."""

from base64 import b64encode

import pytest

from translators.texts.body import rewrite_body

PDF = "data:application/pdf;base64," + b64encode(b"%PDF-1.4").decode()


def hide(author, text):
    return "[hidden]"


def with_tool(**fields):
    return {"tools": [{"type": "function", "name": "mail", **fields}]}


@pytest.mark.parametrize(
    "part",
    [
        {"type": "document_url", "document_url": PDF},
        {"type": "function", "extra_content": {"google": {"thought_signature": "Cq4B+/12=="}}},
        {"type": "text_editor_code_execution_view_result", "file_type": "text"},
        {"type": "advisor_result", "stop_reason": "end_turn"},
    ],
)
def test_files_signatures_and_words_of_the_protocol(part):
    body = {"messages": [{"role": "user", "content": [part]}]}
    assert rewrite_body(body, hide) == body


@pytest.mark.parametrize("table", ["properties", "patternProperties", "$defs", "definitions"])
def test_a_schema_that_is_named_like_a_keyword(table):
    def body(text):
        return with_tool(parameters={table: {"title": {"type": "string", "description": text}}})

    assert rewrite_body(body("Ann"), hide) == body("[hidden]")


def test_an_enum_whose_members_become_equal_has_each_once():
    rewritten = rewrite_body(with_tool(parameters={"enum": ["Ann", "Bob", None, 1, True]}), hide)
    assert repr(rewritten) == repr(with_tool(parameters={"enum": ["[hidden]", None, 1, True]}))


def test_all_prose_in_a_declaration_is_text():
    def body(text):
        schema = {"type": "string", "format": "email", "$comment": text, "example": text, "x-note": text}
        return {
            "tools": [
                {"type": "function", "name": "mail", "parameters": schema},
                {"type": "mcp", "server_label": "kit", "server_description": text},
                {"type": "file_search", "filters": {"type": "eq", "key": "owner", "value": text}},
                {"type": "web_search", "user_location": {"city": text, "region": text, "country": "US"}},
            ]
        }

    assert rewrite_body(body("Ann"), hide) == body("[hidden]")
