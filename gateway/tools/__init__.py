"""Lists and runs server tools: Python functions, and MCP servers over HTTP or stdio."""
