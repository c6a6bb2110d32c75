"""MCP servers as tool servers.

The `mcp` package takes a second to import. Only `session` and `transports` import it, and `server` loads
them in a thread when they are first needed.
"""
