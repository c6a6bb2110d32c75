"""The routes that are passed to a provider on an OpenAI wire as they are, with no translation."""
