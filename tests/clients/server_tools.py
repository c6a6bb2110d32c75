from gateway import tool


@tool
def look_up(topic: str) -> str:
    """What the almanac says about a topic."""
    return f"The almanac on {topic}"
