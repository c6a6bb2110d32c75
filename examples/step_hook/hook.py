"""Give a turn more steps for as long as its tools are working."""

EXTRA = 2
CEILING = 7  # as max_steps_ceiling; advice that goes over it is ignored


def more_while_it_works(info):
    next_is_last = info.step == info.max_steps
    working = info.calls and not any(call["error"] for call in info.calls)
    if next_is_last and working and info.max_steps + EXTRA <= CEILING:
        return {"max_steps": info.max_steps + EXTRA, "nudge": f"You have {EXTRA} more steps. Finish soon."}
    return None
