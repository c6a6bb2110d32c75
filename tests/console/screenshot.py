"""Draw docs/console.png from simulated traffic: `python -m tests.console.screenshot`."""

import tempfile
from pathlib import Path

from gateway.simulator import Call, Refuse, Reply, Simulator, Thinking, Usage
from tests.console.rig import CLAUDE, GEMINI, chromium, model, shop
from tests.harness import ROOT, in_thread

_LABEL = """() => {
    const label = document.createElement("span");
    label.className = "badge warn";
    label.textContent = "Simulated traffic";
    document.querySelector("#session").append(label);
}"""


def eventful_turn(sim, gateway):
    """A rate limit, a slow tool, and a fallback. Returns the request's id."""
    pace = {"stall": 0.3, "delay": 0.04}
    lookups = (Call("find_order", {"seconds": 0.4}), Call("track_parcel", {"seconds": 2.4}))
    sim.script(
        model(CLAUDE),
        Refuse(429, retry_after=0.5),
        Reply(Thinking("Find the order first."), *lookups, usage=Usage(4210, 186, 3800), **pace),
        Reply(error_after=0, error=Refuse(529), stall=0.45),
    )
    sim.script(model(GEMINI), Reply("It is in Leeds.", usage=Usage(11840, 312), stall=0.4, delay=0.15))
    reply = gateway.ask("responses", "support", "Where is my order?", stream=True, user="customer-4821")
    return reply.headers["x-request-id"]


def main():
    sim = Simulator()
    with (
        tempfile.TemporaryDirectory() as folder,
        sim.running() as origin,
        in_thread(shop(origin), Path(folder)) as gateway,
        chromium() as browser,
    ):
        eventful_turn(sim, gateway)  # the first turn of a process pays for imports
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.5)
        page.goto(f"{gateway.origin}/console#/turns/{eventful_turn(sim, gateway)}")
        last = page.get_by_role("region", name="Timeline").bounding_box()
        page.evaluate(_LABEL)
        clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"] + 13}
        page.screenshot(path=ROOT / "docs" / "console.png", clip=clip)


if __name__ == "__main__":
    main()
