import json

import pytest

from translators.errors import Failure
from translators.json_text import MAX_VALUES, TooManyValues, loads, mended_arguments
from translators.surfaces.fields import MAX_DEPTH, MAX_ITEMS, read_body


@pytest.mark.parametrize("text", ["[{," * 9, '",' * 9, "\\", '\\",[' * 9, "," * 400_000], ids=range(5))
def test_only_what_is_outside_strings_is_counted(text):
    assert loads(json.dumps([text] * 3).encode(), 3) == [text] * 3
    with pytest.raises(TooManyValues):
        loads(json.dumps([text] * 4).encode(), 3)


def test_arguments_with_too_many_values_are_not_parsed_to_be_mended():
    text = '{"a": "\n", "b": [' + "0," * MAX_VALUES + "0]}"
    assert mended_arguments(text) == text


@pytest.mark.parametrize(
    "body, words",
    [
        ({"messages": [{}] * (MAX_ITEMS + 1)}, "'messages' has more than 100,000 items"),
        ({"input": [{"arguments": "[" + "0," * 300_000 + "0]"}] * 4}, "arguments"),
    ],
)
def test_a_body_over_a_count_is_refused(body, words):
    with pytest.raises(Failure, match=words) as refusal:
        read_body(json.dumps(body).encode())
    assert refusal.value.status == 413


def test_tokens_and_text_full_of_commas_are_not_too_many():
    body = {"input": [1] * (MAX_ITEMS + 1), "text": "1," * 2 * MAX_VALUES}
    assert read_body(json.dumps(body).encode()) == body


@pytest.mark.parametrize("leaf", [b"0", b'""', b"null"])
def test_depth_is_exact(leaf):
    def nested(depth):
        return b'{"a":' * depth + leaf + b"}" * depth

    assert read_body(nested(MAX_DEPTH))
    with pytest.raises(Failure, match="nested"):
        read_body(nested(MAX_DEPTH + 1))
