"""A key that has expired, or whose team is gone, is refused on the record."""

from tests.operations.company import PAID, code, keys, record_of


def test_the_record_names_the_key_and_its_team(serve, tmp_path):
    members = keys(late={"team": "core", "expires_at": "2020-01-01T00:00:00Z"}, lost={"team": "gone"})
    gateway = serve(keys=members, teams={"core": {}})
    late, lost = (gateway.ask("chat", PAID, key=key) for key in members)
    assert (code(late), code(lost)) == ((401, "invalid_api_key"), (403, "unknown_team"))
    records = [record_of(tmp_path, reply) for reply in (late, lost)]
    assert [(record["key"], record["team"]) for record in records] == [("late", "core"), ("lost", "gone")]
    assert "expired at 2020" in records[0]["error_message"] and "team" in records[1]["explanation"]
