"""Turngate. A file of Python tools needs only the two names here."""

from gateway.tools.base import ToolContext
from gateway.tools.marks import tool

__all__ = ["ToolContext", "tool"]
