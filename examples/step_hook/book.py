"""A tool that takes several steps to use up."""

from gateway import tool

PAGES = ["The key is under the mat.", "The mat is in the shed.", "The shed is locked.", "Try the window."]


@tool
def read_page(number: int) -> str:
    """Read one page of the book, from 1. Each page says whether there is another."""
    if not 1 <= number <= len(PAGES):
        raise ValueError("there is no such page")
    return PAGES[number - 1] + (" (The end.)" if number == len(PAGES) else " (Continued.)")
