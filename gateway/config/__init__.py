"""The operator's configuration: `schema` says what it can hold and `load` reads it."""
