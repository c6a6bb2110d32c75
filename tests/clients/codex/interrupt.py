"""Type to Codex while its model is answering, through its app server. Prints every message that it sends."""

import json
import subprocess
import sys
from itertools import count

ids = count()
with subprocess.Popen([sys.argv[1], "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as codex:

    def send(method, **params):
        codex.stdin.write(json.dumps({"id": next(ids), "method": method, "params": params}).encode() + b"\n")
        codex.stdin.flush()

    def wait_for(method):
        for message in map(json.loads, codex.stdout):
            print(json.dumps(message))
            assert "error" not in message, message
            if message.get("method") == method:
                return message["params"]
        sys.exit(f"Codex ended before {method}")

    send("initialize", clientInfo={"name": "test", "version": "1"})
    send("thread/start", model="gpt-6.2-sol")
    thread = wait_for("thread/started")["thread"]["id"]
    send("turn/start", threadId=thread, input=[{"type": "text", "text": "Start"}])
    turn = wait_for("item/agentMessage/delta")["turnId"]
    send("turn/steer", threadId=thread, expectedTurnId=turn, input=[{"type": "text", "text": "Instead"}])
    wait_for("turn/completed")
