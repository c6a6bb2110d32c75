"""Names with one star, such as the alias `local-*` and its target `p/*`."""

from collections.abc import Iterable


def star_match(pattern: str, name: str) -> str:
    """What the star stands for in `name`. Empty if the name does not fit, or the pattern has no star."""
    head, star, tail = pattern.partition("*")
    fits = star and name.startswith(head) and name[len(head) :].endswith(tail)
    return name[len(head) : len(name) - len(tail)] if fits else ""


def best_pattern(patterns: Iterable[str], name: str) -> str | None:
    """The longest pattern that fits, and the first among equals."""
    return max((each for each in patterns if star_match(each, name)), key=len, default=None)
