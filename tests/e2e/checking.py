"""What the tests of the pre-check share."""

import json
import subprocess
from dataclasses import dataclass

from raw_http import Http

CATALOGS = {
    "memory": {"connector.name": "memory"},
    "tpcds": {"connector.name": "tpcds"},
    "tpch": {"connector.name": "tpch", "tpch.column-naming": "STANDARD"},
}


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1) and self.out, self.err
        return json.loads(self.out)


class Command:
    """Runs `tributary check` in a folder, so that findings name files by short paths."""

    def __init__(self, binary, folder):
        self._binary, self.folder = binary, folder

    def write(self, name, content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *arguments, stdin=""):
        command = [self._binary, "check", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, input=stdin.encode(), capture_output=True, timeout=120
        )
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())

    def report(self, sql, *options):
        return self.run("--format=json", *options, "-", stdin=sql).json


def rules(report):
    return [finding["rule"] for finding in report["findings"]]


def places(report):
    return [(each["rule"], each["line"], each["column"]) for each in report["findings"]]


def post(cluster, body, query="", user="test", **headers):
    """A dict is sent as JSON. `catalog="tpch"` sends the header `X-Trino-Catalog`, and so on."""
    headers = {f"X-Trino-{name}": value for name, value in {"user": user, **headers}.items()}
    if isinstance(body, dict):
        body, headers["Content-Type"] = json.dumps(body), "application/json"
    body = body.encode() if isinstance(body, str) else body
    return Http(cluster.coordinator.port).send("POST", f"/v1/check{query}", body, headers)
