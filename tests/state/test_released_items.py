"""A conversation's items from the first release are served with every field of Open Responses."""

import json
import shutil
import sqlite3
from contextlib import closing

from tests.corpus.standard import conform
from tests.harness import in_thread
from tests.store.released import FIXTURES, configure
from tests.store.talk import ok

# The first release stored such items as they are here.
PICTURE = {"type": "input_image", "file_id": "file-1", "detail": "medium"}
STORED = [
    {"id": "msg_1", "type": "message", "role": "user", "content": [PICTURE], "status": "sent", "phase": "x"},
    {"id": "rs_1", "type": "reasoning", "summary": [{"text": "Hm."}], "status": "completed"},
    {"id": "fc_1", "type": "function_call", "call_id": "a", "name": "f", "status": "completed"},
]


def test_items_are_completed_as_they_are_listed_and_retrieved(sim, tmp_path):
    shutil.copy(FIXTURES / "0001.sqlite", tmp_path / "turngate.db")
    with closing(sqlite3.connect(tmp_path / "turngate.db")) as db, db:
        change = "update entries set items = ? where kind = 'input' returning conversation_id"
        ((conversation,),) = db.execute(change, [json.dumps(STORED).encode()]).fetchall()

    with in_thread(configure(tmp_path, sim.origin), tmp_path) as gateway:
        key = json.loads((FIXTURES / "0001.json").read_text())["key"]
        gateway.http.headers["authorization"] = f"Bearer {key}"
        page = ok(gateway.http.get(f"/v1/conversations/{conversation}/items?order=asc"))
        items = {item["id"]: item for item in page["data"]}
        assert ok(gateway.http.get(f"/v1/conversations/{conversation}/items/fc_1")) == items["fc_1"]

    conform(page)
    assert (items["msg_1"]["status"], "phase" in items["msg_1"]) == ("completed", False)
    assert items["msg_1"]["content"] == [PICTURE | {"image_url": None, "detail": "auto"}]
    assert (items["rs_1"]["summary"][0]["type"], items["fc_1"]["arguments"]) == ("summary_text", "")
