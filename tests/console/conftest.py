import pytest

from tests.console.rig import CHROMIUM, chromium, shop
from tests.harness import in_thread


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = shop(simulator.origin, cooldown={"failures": None})
    with in_thread(config, tmp_path_factory.mktemp("console")) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def context():
    """Not the session's: Playwright keeps an event loop running, beside which async tests can't start."""
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    with chromium() as browser:
        yield browser.new_context(timezone_id="Asia/Tokyo")


@pytest.fixture
def tab(context):
    """Every test also shows that no script failed, nothing broke the policy, and no request left."""
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda line: "Failed to load resource" in line.text or trouble.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or trouble.append(sent.url))
    yield page
    page.close()
    assert trouble == []
