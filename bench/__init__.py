"""Turngate's cost beside a minimal proxy and LiteLLM. Run `python -m bench --help`."""
