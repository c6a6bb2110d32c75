"""What counts as text in arguments and files."""

from base64 import b64encode

import pytest

from translators.texts.data import rewrite_arguments, rewrite_file


def hide(author, text):
    return text.replace("4111111111", "[card]")


@pytest.mark.parametrize(
    ("arguments", "rewritten"),
    [
        ('{ "a":4111111111 , "b": 1e3}', '{ "a":"[card]" , "b": 1e3}'),
        ('{"a": "4111111111", "a": "\\"x"}', '{"a": "[card]", "a": "\\"x"}'),
        ('{"4111111111": "\\u0034111111111"}', '{"[card]": "[card]"}'),
        ('{"a": "4111111111', '{"a": "[card]'),
    ],
)
def test_arguments(arguments, rewritten):
    assert rewrite_arguments(arguments, "model", hide) == rewritten


@pytest.mark.parametrize(
    ("given", "mime", "rewritten"),
    [
        ("4111111111".encode("utf-16"), "text/plain", b"[card]"),
        ("é 4111111111".encode("latin-1"), "text/csv", "é [card]".encode()),
        (b"%PDF-1.4 4111111111", "application/pdf", b"%PDF-1.4 4111111111"),
        (b"\x89PNG\r\n4111111111", "image/png", b"\x89PNG\r\n4111111111"),
    ],
)
def test_files(given, mime, rewritten):
    assert rewrite_file(b64encode(given).decode(), mime, "client", hide) == b64encode(rewritten).decode()


def test_a_file_that_is_not_base64_is_text():
    assert rewrite_file("Card: 4111111111!", "", "client", hide) == "Card: [card]!"
