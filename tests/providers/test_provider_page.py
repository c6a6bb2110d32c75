import re

from gateway.config.providers import presets
from scripts.provider_table import PAGE, refreshed


def test_the_feature_tables_match_the_profiles():
    page = PAGE.read_text("utf-8")
    assert page == refreshed(page), "run scripts/provider_table.py"


def test_every_preset_and_its_variables_are_on_the_page():
    named = set(re.findall(r"`(\w+)`", PAGE.read_text("utf-8")))
    for name, facts in presets().items():
        assert {name, *facts.get("key_env", ())} <= named
