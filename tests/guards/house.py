"""Guards for the tests, and a client that keeps its own history."""

from tests.harness import PATHS, question

SECRET = "ann@example.com"
REDACT = f"""
@gateway.guard(on="input")
@gateway.guard(on="output")
@gateway.guard(on="tool_result")
def private(text):
    return text.replace("{SECRET}", "[email]")
"""
TOOLS = f"""
import gateway

@gateway.tool
def lookup(name: str = "") -> str:
    return "Found {SECRET} for " + name
"""


def on(stage, body, head="def check(text)"):
    return f'@gateway.guard(on="{stage}")\n{head}:\n    {body}\n'


def sent(sim):
    return b"\n".join(seen.raw for seen in sim.seen()).decode()


class Chatter:
    """Sends its whole history with every turn."""

    def __init__(self, gateway, surface, model, **fields):
        self.gateway, self.surface, self.model, self.fields = gateway, surface, model, fields
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        history = {"input" if self.surface == "responses" else "messages": self.history}
        body = question(self.surface, self.model, user="u", **self.fields) | history
        reply = self.gateway.post(PATHS[self.surface], body)
        assert reply.status_code == 200, reply.text
        answer = reply.json()
        if self.surface == "chat":
            self.history.append(answer["choices"][0]["message"])
        elif self.surface == "messages":
            self.history.append({"role": "assistant", "content": answer["content"]})
        else:
            self.history += answer["output"]
        return answer
