"""The rules under promtool, and the dashboard's queries on a Prometheus that scrapes the demo."""

import json
import math
import re
import shutil
import urllib.request
from urllib.parse import urlencode

import pytest
import yaml

from tests.deploy.parts import DEPLOY, ROOT, localized, run, started
from tests.rig import Process, free_port, program, until

FILES = DEPLOY / "prometheus"
RULES = yaml.safe_load((FILES / "rules.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana" / "headend.json").read_text())


def test_the_rules_pass_their_tests():
    run("promtool", "test", "rules", FILES / "rules.test.yml")


def test_each_alert_has_a_test_and_an_action():
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}
    for file in (FILES / "rules.test.yml", ROOT / "docs" / "operations.md"):
        assert set(re.findall(r"Headend[A-Z]\w+", file.read_text())) == alerts


@pytest.mark.slow
def test_every_query_finds_data_from_the_demo(tmp_path):
    target, server = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    shutil.copy(FILES / "rules.yml", tmp_path)
    faster = {"127.0.0.1:9464": target, "15s": "500ms", "30s": "250ms"}
    config = tmp_path / "prometheus.yml"
    config.write_text(localized((FILES / "prometheus.yml").read_text(), faster))
    command = [program("prometheus"), "--config.file", config, "--web.listen-address", server]
    command += ["--storage.tsdb.path", tmp_path / "data"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    variables = {"$__rate_interval": "1m"}

    def ask(query):
        """The series with real values. A query that Prometheus refuses raises an error."""
        for name, value in variables.items():
            query = query.replace(name, value)
        with opener.open(f"http://{server}/api/v1/query?{urlencode({'query': query})}") as answer:
            found = json.load(answer)["data"]["result"]
        return [series["metric"] for series in found if math.isfinite(float(series["value"][1]))]

    with (
        Process(command, tmp_path / "prometheus.log") as prometheus,
        started(tmp_path, "demo", "--duration", "120s", "--http", target) as demo,
    ):
        try:
            prometheus.spawn()
            until(lambda: "ready to receive" in prometheus.log.read_text())
            until(lambda: ask("rate(headend_arrivals_total[1m]) > 0"), 90)
            for variable in DASHBOARD["templating"]["list"][1:]:
                series, label = re.match(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
                variables[f"${variable['name']}"] = min(each[label] for each in ask(series))

            queries = [t["expr"] for panel in DASHBOARD["panels"] for t in panel.get("targets", ())]
            assert len(queries) > 15
            names = re.findall(r"(?:link:)?headend_[\w:]+", " ".join(r["expr"] for r in RULES))
            for query in queries + names:
                print(query)
                until(lambda query=query: ask(query))
            assert not ask('ALERTS{alertstate="firing"}')
        finally:
            demo.stop()
