"""Why an exchange with an MCP server gave no result, classed by whether it may be sent again."""


class Fault(Exception):
    """The message is a clause made of our own words, so it is safe to show and to log."""


class NotRun(Fault):
    """The request provably never reached a tool."""


class Lost(NotRun):
    """The session had ended before the request, so a new one may well work."""


class Rejected(Fault):
    """The server answered with a JSON-RPC error. Its own words, in `said`, may quote credentials."""

    def __init__(self, code: int, said: str) -> None:
        super().__init__(f"it answered with MCP error {code}")
        self.said = said
