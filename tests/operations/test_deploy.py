"""The files in deploy/ and the manual agree with the gateway. Nothing here runs Docker or Kubernetes."""

import json
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gateway.app import WIND_DOWN
from gateway.cli import parser
from gateway.config.load import build
from gateway.simulator import Call, Refuse, Reply
from gateway.telemetry.metrics import Metrics
from tests.api.rig import MINE, rig
from tests.harness import ROOT
from tests.operations.company import PAID, PRICES, keys, record_of

DEPLOY = ROOT / "deploy"
MANUAL = (ROOT / "docs/operations.md").read_text()
SECRETS = {
    "TURNGATE_STORE": "postgresql://127.0.0.1/turngate",
    "TURNGATE_REDIS": "redis://127.0.0.1",
    "TURNGATE_ADMIN_KEY": "secret",
}


def grace_needed(config_text):
    shutdown = build(yaml.safe_load(config_text), DEPLOY, SECRETS).config.shutdown
    return shutdown.delay + shutdown.drain + WIND_DOWN


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    """One that has had reason to show every metric."""
    simulator.script("first", Refuse(500), Refuse(529))
    simulator.script("paid", Reply(Call("charge")), Reply("Done."))
    simulator.script("unlisted", Reply("Hello."))
    config = {"models": {"smart": {"targets": ["openai-chat/first", PAID], "cache": True}}, "prices": PRICES}
    config["keys"] = keys(team={"requests_per_minute": 2}, budgeted={"daily_budget": 0})
    with rig(simulator, tmp_path_factory.mktemp("deploy"), **config) as gateway:
        models = ("smart", "openai-chat/unlisted", "smart")
        replies = [gateway.ask("chat", model, key="team", tools=MINE) for model in models]
        gateway.ask("chat", PAID, key="budgeted")
        gateway.record = record_of(gateway.trace.folder, replies[0])
        families = text_string_to_metric_families(gateway.http.get("/metrics").text)
        gateway.samples = [s for family in families for s in family.samples if s.name.startswith("turngate_")]
        yield gateway


def test_the_manifests_grace_period_matches_its_shutdown_settings(gateway):
    kinds = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())}
    pod = kinds["Deployment"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == grace_needed(kinds["ConfigMap"]["data"]["turngate.yaml"])
    (container,) = pod["containers"]
    args = parser().parse_args(container["args"])
    assert args.config == container["volumeMounts"][0]["mountPath"] + "/turngate.yaml"
    assert args.port == container["ports"][0]["containerPort"]
    paths = [container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("readiness", "liveness", "startup")]
    assert paths[0] == "/readyz" and all(gateway.http.get(path).is_success for path in paths)


def test_the_compose_file_fits_the_files_beside_it():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    replicas = {name: service for name, service in services.items() if "build" in service}
    for replica in replicas.values():
        assert replica["stop_grace_period"] == f"{grace_needed((DEPLOY / 'turngate.yaml').read_text()):g}s"
        assert replica["environment"].keys() == SECRETS.keys()
    (scrape,) = yaml.safe_load((DEPLOY / "prometheus.yaml").read_text())["scrape_configs"]
    assert scrape["static_configs"][0]["targets"] == [f"{name}:4000" for name in replicas]
    mounts = [volume.split(":")[0] for service in services.values() for volume in service.get("volumes", ())]
    assert [mount for mount in mounts if mount.startswith(".") and not (DEPLOY / mount).is_file()] == []


def test_every_metric_and_label_in_the_dashboard_and_the_rules_exists(gateway):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
    queries = [each["expr"] for each in (*group["rules"], *(t for panel in panels for t in panel["targets"]))]
    labels = {sample.name: {*sample.labels, "instance"} for sample in gateway.samples}
    metrics = Metrics()  # The gateway has had no reason to show these.
    metrics.guards("name", "input", "passed").inc()
    metrics.reloads("ok").inc()
    for family in text_string_to_metric_families(metrics.render().decode()):
        labels |= {sample.name: {*sample.labels, "instance"} for sample in family.samples}
    for query in queries:
        named = re.findall(r'(\w+)(?:!?=~?|!~)"', query) + re.findall(r"(?<=by \()[\w, ]+", query)
        for metric in re.findall(r"turngate_\w+", query):
            assert set(", ".join(named).split(", ")) - {""} <= labels[metric], query


def test_the_manual_lists_every_metric_with_its_labels(gateway):
    table = re.findall(r"^\| `(turngate_\w+)` \|(.*?)\|", MANUAL, re.MULTILINE)
    served = {re.sub("_(bucket|sum|count)$", "", s.name): set(s.labels) - {"le"} for s in gateway.samples}
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in table} == served


def test_the_manual_lists_every_field_of_the_record(gateway):
    section = MANUAL.partition("## The log line")[2].partition("\n## ")[0]
    listed = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"\w+", listed)) == set(gateway.record)


def test_the_manuals_example_loads():
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    env = dict.fromkeys(
        ("TEAM_A_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"), "x"
    )
    assert [*build(example, DEPLOY, env).config.models["smart"].weights.values()] == [(0, 3), (0, 1), (1, 1)]
