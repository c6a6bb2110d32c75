"""A real Prometheus scrapes four workers."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from gateway.simulator import Call, Reply, Usage
from tests.api.rig import MINE
from tests.harness import OPENAI_SURFACES, ROOT, as_process, clean_env, free_port, question, until
from tests.operations.company import PAID, Held, process_config, rows

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(
        not (
            os.environ.get("TURNGATE_TEST_POSTGRES")
            and shutil.which("prometheus")
            and shutil.which("promtool")
        ),
        reason="needs Prometheus, and runs with the other tests of real servers (TURNGATE_TEST_POSTGRES)",
    ),
]
DEPLOY = ROOT / "deploy"
TOOLS = """
import os
from gateway import tool

@tool
async def pid() -> str:
    return str(os.getpid())
"""


@contextmanager
def prometheus(gateway, folder):
    """Gives a function that runs a query."""
    config = yaml.safe_load((DEPLOY / "prometheus.yaml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(DEPLOY / "alerts.yaml")]}
    config["scrape_configs"][0] |= {
        "static_configs": [{"targets": [gateway.origin.removeprefix("http://")]}],
        "authorization": {"credentials": "scraper"},
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address={address}", "--log.level=error"]

    def query(expression):
        with suppress(httpx.TransportError):
            reply = http.get("/api/v1/query", params={"query": expression})
            assert reply.status_code in (200, 503), reply.text  # it is 503 while it starts
            return reply.is_success and [float(each["value"][1]) for each in reply.json()["data"]["result"]]

    with (
        httpx.Client(base_url=f"http://{address}", trust_env=False, verify=False) as http,
        subprocess.Popen(command, cwd=folder, env=clean_env()) as process,
    ):
        try:
            yield query
        finally:
            process.kill()


def test_promtool_passes_the_config_and_the_rules_fire_when_they_should(tmp_path):
    series = {
        'turngate_dependency_up{dependency="store"}': "0x20",
        'turngate_attempts_total{provider="down", reason="overloaded"}': "0+10x20",
        'turngate_attempts_total{provider="misused", reason="bad_request"}': "0+10x20",
        'turngate_turns_total{model="fine", outcome="completed"}': "0+100x20",
        'turngate_turns_total{model="fine", outcome="failed"}': "0+1x20",
        'turngate_budget_used_ratio{scope="team", name="low", period="day"}': "0.85x20",
        'turngate_budget_used_ratio{scope="key", name="ample", period="day"}': "0.5x20",
    }
    firing = [
        '{alertname="TurngateBudgetRunningOut", name="low"}',
        '{alertname="TurngateDependencyDown", dependency="store"}',
        '{alertname="TurngateProviderFailing", provider="down"}',
    ]
    check = {
        "expr": "count by (alertname, dependency, provider, name) (ALERTS)",
        "eval_time": "15m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in firing],
    }
    given = [{"series": name, "values": values} for name, values in series.items()]
    tests = [{"interval": "1m", "input_series": given, "promql_expr_test": [check]}]
    (tmp_path / "t.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": tests})
    )
    for args in (["check", "config", DEPLOY / "prometheus.yaml"], ["test", "rules", tmp_path / "t.yaml"]):
        done = subprocess.run(["promtool", *args], env=clean_env(), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_its_totals_equal_what_clients_saw_also_after_a_worker_dies(sim, tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)
    (foreign := tmp_path / "another-programs").mkdir()
    answer = Reply("Done.", usage=Usage(input=37, output=11, cache_read=20, reasoning=3))
    sim.respond("paid", lambda seen: answer if seen.results else Reply(Call("pid")))
    config = process_config(sim, telemetry={"metrics_token": "scraper"})
    env = {"PROMETHEUS_MULTIPROC_DIR": str(foreign), "TMPDIR": str(tmp_path)}
    saw, workers = Counter(), set()
    with (
        as_process(config, tmp_path, "--workers", "4", env=env) as gateway,
        prometheus(gateway, tmp_path) as query,
        ThreadPoolExecutor(8) as pool,
    ):
        gateway.http.headers["connection"] = "close"  # so that any worker can take the next request

        def burst():
            for reply in pool.map(
                lambda surface: gateway.ask(surface, PAID, tools=MINE), OPENAI_SURFACES * 4
            ):
                usage = reply.json()["usage"]
                saw["input"] += usage.get("prompt_tokens") or usage["input_tokens"]
                saw["output"] += usage.get("completion_tokens") or usage["output_tokens"]
                saw.update(cost=usage["cost"], turns=1)
            workers.update(int(seen.results[0]) for seen in sim.seen() if seen.results)
            return len(workers) == 4

        def totals():
            names = {kind: f'tokens_total{{kind="{kind}"}}' for kind in ("input", "output")}
            names |= {"cost": "cost_usd_total", "turns": "turns_total"}
            return {kind: sum(query(f"turngate_{name}") or ()) for kind, name in names.items()}

        until(burst, 60)
        until(lambda: totals() == pytest.approx(saw), 30)
        ledger = "SELECT sum(input), sum(output), sum(turns) FROM usage"
        until(lambda: rows(tmp_path, ledger) == [(saw["input"], saw["output"], saw["turns"])])
        for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
            for each in panel["targets"]:
                assert isinstance(query(each["expr"].replace("$__rate_interval", "1m")), list)

        sim.script("paid", Reply(Call("pid")), held := Held())
        doomed = pool.submit(gateway.post, "/v1/responses", question("responses", PAID, tools=MINE))
        until(lambda: held.waiting and query("turngate_turns_in_flight") == [1])
        os.kill(int(sim.seen()[-1].results[0]), signal.SIGKILL)
        held.release()
        assert isinstance(doomed.exception(), httpx.TransportError)
        until(lambda: query("turngate_turns_in_flight") == [0])
        assert totals() == pytest.approx(saw)
    assert not list(foreign.iterdir()) and not list(tmp_path.glob("turngate-metrics-*"))
