"""A real Prometheus that scrapes the operator, with the chart's alert rules."""

import json
import shutil
import sys
from pathlib import Path

import urllib3

from kube_rebalancer.sandbox.processes import free_ports
from tests.support.charts import by_name, render


class Scraper:
    """It ends with the sandbox."""

    def __init__(self, cluster, target_port, folder):
        program = shutil.which("prometheus", path=Path(sys.executable).parent)
        assert program, "prometheus is missing; `make neighbours` installs it"
        chart = by_name(render("monitoring.prometheusRule=true").stdout)
        (folder / "rules.json").write_text(json.dumps(chart["PrometheusRule", "kube-rebalancer"]["spec"]))
        job = {"job_name": "kube-rebalancer", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [job],
        }
        (folder / "prometheus.json").write_text(json.dumps(settings))
        (port,) = free_ports(1)
        self._url, self._http = f"http://127.0.0.1:{port}", urllib3.PoolManager(retries=False, timeout=30)
        flags = [f"--config.file={folder / 'prometheus.json'}", f"--storage.tsdb.path={folder / 'data'}"]
        cluster.operators["prometheus"] = None
        cluster.sandbox.processes.start(
            "prometheus", [program, *flags, f"--web.listen-address=127.0.0.1:{port}"]
        )
        cluster.wait(self._is_ready, "Prometheus")

    def values(self, query):
        return [float(each["value"][1]) for each in self._get("query", query=query)["result"]]

    def rules(self):
        return [rule for group in self._get("rules")["groups"] for rule in group["rules"]]

    def alerts(self, state):
        found = self._get("alerts")["alerts"]
        return {each["labels"]["alertname"]: each for each in found if each["state"] == state}

    def _get(self, path, **fields):
        answer = self._http.request("GET", f"{self._url}/api/v1/{path}", fields=fields).json()
        assert answer["status"] == "success", (fields, answer)
        return answer["data"]

    def _is_ready(self):
        try:
            return self._http.request("GET", f"{self._url}/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False
