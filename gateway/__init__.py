"""Turngate. A file of Python tools or guards needs only the names here."""

from gateway.guards.marks import Refusal, guard
from gateway.tools.base import ToolContext
from gateway.tools.marks import tool

__all__ = ["Refusal", "ToolContext", "guard", "tool"]
