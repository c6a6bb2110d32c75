import subprocess
import sys

import pytest
import yaml

from gateway.simulator import Simulator
from tests.harness import ROOT, clean_env, providers

pytestmark = pytest.mark.system


@pytest.fixture
def turngate(tmp_path):
    sim = Simulator(models=["claude-haiku-4-5", "claude-next", "claude-listed"])
    with sim.running() as origin:
        usual = {
            "providers": {"lab": providers(origin)["anthropic"]},
            "models": {
                "best": {"targets": ["lab/claude-next", "lab/claude-haiku-4-5"]},
                "cheap": {"targets": ["lab/claude-haiku-4-5"]},
            },
        }

        def run(*command, more="", **config):
            (tmp_path / "turngate.yaml").write_text(yaml.safe_dump(usual | config) + more)
            command, env = [sys.executable, "-m", "gateway", *command], clean_env(PYTHONPATH=str(ROOT))
            return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)

        yield run


def warned(done):
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split(maxsplit=3) for line in done.stdout.splitlines() if line.startswith("key ")]
    return {name: detail.rpartition(": ")[2] for _, name, result, detail in rows if result == "warn"}


def test_each_budgeted_key_is_told_what_it_cannot_use(turngate):
    turngate("keys", "create", "stored", "--models", "best", "--monthly-budget", "5")
    grants = {
        "alias": {"models": ["best"], "daily_budget": 1},
        "named": {"models": ["lab/claude-secret"], "daily_budget": 1},
        "wild": {"models": ["lab/*"], "daily_budget": 0},
        "priced": {"models": ["cheap"], "daily_budget": 1},
        "rich": {},
        "member": {"models": ["best"], "team": "thrifty"},
    }
    keys = {name: {"secret": name, **given} for name, given in grants.items()}
    done = turngate("check", keys=keys, teams={"thrifty": {"daily_budget": 1}})
    assert warned(done) == {
        "alias": "lab/claude-next",
        "named": "lab/claude-secret",
        "wild": "lab/claude-next, lab/claude-listed",
        "stored": "lab/claude-next",
        "member": "lab/claude-next",
    }


def test_the_printed_lines_load_only_once_they_are_filled_in(turngate):
    keys = {"ann": {"secret": "ann", "daily_budget": 1}}
    printed = turngate("check", keys=keys).stdout
    lines = printed[printed.index("prices:\n") :]
    assert "prices.lab/claude-next.input" in turngate("check", keys=keys, more=lines).stderr
    filled = lines.replace("input: ", "input: 1").replace("output: ", "output: 2")
    done = turngate("check", keys=keys, more=filled)
    assert warned(done) == {} and "prices:" not in done.stdout


def test_a_key_whose_team_is_nowhere_fails_the_check(turngate):
    assert turngate("teams", "create", "stored").returncode == 0
    keys = {team: {"secret": team, "team": team} for team in ("stored", "written", "misspelt")}
    keys["expired"] = {"secret": "expired", "team": "deleted", "expires_at": "2020-01-01"}
    done = turngate("check", keys=keys, teams={"written": {}})
    rows = [line.split()[1:3] for line in done.stdout.splitlines() if line.startswith("key ")]
    assert (done.returncode, rows) == (1, [["misspelt", "FAIL"]])
