"""The Usage page asks for only the dearest rows."""

import pytest

from gateway.simulator import Reply, Usage
from tests.console.rig import CLAUDE, GEMINI, model

# Cy is the dearest in all but in no one row, and Bo and Di tie.
SPENT = [
    ("al", CLAUDE, 100, "x"),
    ("Bo", CLAUDE, 400, "x,y"),
    ("cy", CLAUDE, 500, "x"),
    ("cy", GEMINI, 500, "y"),
    ("di", CLAUDE, 400, "y"),
    ("ed", CLAUDE, 300, "x"),
    ("ed", CLAUDE, 300, "x,y"),
]


@pytest.fixture(scope="module")
def usage(gateway, simulator):
    for user, target, tokens, tags in SPENT:
        simulator.script(model(target), Reply("Hi", usage=Usage(tokens, 1)))
        gateway.ask("chat", target, user=user, metadata={"tags": tags}).raise_for_status()
    return lambda **query: gateway.http.get("/admin/usage", params=query).raise_for_status().json()


@pytest.mark.parametrize("by", ["end_user", "user,model", "end_user,tag", "day,end_user", "target"])
def test_pages_of_the_dearest_rows_are_the_whole_report_and_keep_its_total(usage, by):
    whole = usage(group_by=by)
    pages = [usage(group_by=by, order="cost", limit=1, after=n) for n in range(len(whole["data"]))]
    dearest_first = sorted(whole["data"], key=lambda row: -round(row["cost"], 9))
    assert [page["data"][0] for page in pages] == [pytest.approx(row) for row in dearest_first]
    assert [page["has_more"] for page in pages] == [True] * (len(pages) - 1) + [False]
    assert all(page["total"] == pytest.approx(whole["total"]) for page in pages)
