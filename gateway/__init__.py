"""Turngate."""
