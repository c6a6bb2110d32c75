"""Reaching models: names, credentials, HTTP, retries and fallback."""
