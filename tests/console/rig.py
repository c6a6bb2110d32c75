"""A gateway with something to show, and a browser to look at it with."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.harness import clean_env, providers, target

CLAUDE, GEMINI, LOCAL = target("anthropic"), target("gemini"), target("openai-chat")
KEYS = {"ops": {"secret": "admin-secret", "admin": True}, "team": {"secret": "team-secret"}}
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# Playwright's own flags switch off background requests. These leave no name but loopback to resolve.
_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def model(name):
    """The name by which the simulator knows a target."""
    return name.partition("/")[2]


def shop(origin, **sections):
    return {
        "providers": providers(origin),
        "models": {
            "support": {"targets": [CLAUDE, GEMINI], "tools": ["shop"]},
            "local": {"targets": [LOCAL]},
        },
        "tools": {
            "shop": {"python": str(Path(__file__).with_name("shop_tools.py")), "require_approval": ["refund"]}
        },
        "prices": {CLAUDE: {"input": 3, "output": 15, "cache_read": 0.3}, GEMINI: {"input": 2, "output": 12}},
        "retry": {"attempts": 2, "backoff": 0.05},
        **sections,
    }


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS, env=clean_env())
        try:
            yield browser
        finally:
            browser.close()
