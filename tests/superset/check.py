"""Starts Tributary and Superset on loopback, and does through Superset's REST API what its
pages do: connect, browse, run a query in SQL Lab, and run the queries of charts."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import requests

from bench import binary, home
from bench.cluster import Cluster
from bench.process import HOST, Server, free_ports

BIN = home.HOME / "superset" / "bin"
CATALOGS = {"memory": {"connector.name": "memory"}, "tpch": {"connector.name": "tpch"}}


class Superset:
    """A signed-in client of the REST API."""

    def __init__(self, url: str, password: str) -> None:
        self.url, self.password = url, password
        self._http = requests.Session()
        self._http.trust_env = False
        login = self.post("security/login", username="admin", password=password, provider="db")
        self._http.headers["Authorization"] = f"Bearer {login['access_token']}"
        self._http.headers["X-CSRFToken"] = self.get("security/csrf_token/")["result"]

    def get(self, path: str, **query: str) -> Any:
        return _body(self._http.get(f"{self.url}/api/v1/{path}", params=query, timeout=300))

    def post(self, path: str, **body: Any) -> Any:
        return _body(self._http.post(f"{self.url}/api/v1/{path}", json=body, timeout=300))


def _body(response: requests.Response) -> Any:
    if not response.ok:
        sys.exit(f"FAILED {response.url}: HTTP {response.status_code}: {response.text[:2000]}")
    return response.json()


@contextmanager
def running_superset() -> Iterator[Superset]:
    folder, password = home.fresh_run_folder("superset"), secrets.token_urlsafe(12)
    print(f"starting Superset, with its logs in {folder}", flush=True)
    os.environ.update(SUPERSET_HOME=str(folder), SUPERSET_SECRET_KEY=secrets.token_urlsafe(42))
    admin = ["--username=admin", "--firstname=A", "--lastname=A", "--email=admin@localhost"]
    with (folder / "setup.log").open("wb") as log:
        for step in (
            ["db", "upgrade"],
            ["fab", "create-admin", *admin, f"--password={password}"],
            ["init"],
        ):
            subprocess.run([BIN / "superset", *step], stdout=log, stderr=log, check=True)
    (port,) = free_ports(1)
    server = Server([BIN / "superset", "run", f"--host={HOST}", f"--port={port}"], folder, port)
    try:
        server.wait_until(lambda: "Running on" in server.log.read_text(), "Superset was ready", 600)
        yield Superset(server.url, password)
    finally:
        server.stop()


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"FAILED {what}: expected {expected}, and found {found}")
    print(f"ok: {what}", flush=True)


def connect(superset: Superset, uri: str) -> int:
    database = {"database_name": "Tributary", "sqlalchemy_uri": uri}
    tested = superset.post("database/test_connection/", **database)
    expect("the connection test", tested["message"], "OK")
    return int(superset.post("database/", **database, extra='{"allow_multi_catalog": true}')["id"])


def browse(superset: Superset, database: int) -> None:
    def get(path: str, **query: str) -> Any:
        return superset.get(f"database/{database}/{path}/", **query)

    expect("catalogs", sorted(get("catalogs")["result"]), ["memory", "system", "tpch"])
    expect("schemas", {"tiny", "sf1"} <= set(get("schemas")["result"]), True)
    expect(
        "tables",
        sorted(table["value"] for table in get("tables", q="(schema_name:tiny)")["result"]),
        ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"],
    )
    columns = get("table_metadata", schema="tiny", name="region")["columns"]
    expect(
        "columns",
        [(column["name"], column["longType"]) for column in columns],
        [("regionkey", "BIGINT"), ("name", "VARCHAR(25)"), ("comment", "VARCHAR(152)")],
    )
    expect("no partitions", get("table_metadata/extra", schema="tiny", name="region"), {})
    expect("function names", "date_trunc" in get("function_names")["function_names"], True)
    sql = "SELECT name FROM region WHERE regionkey < 2 ORDER BY regionkey"
    rows = superset.post("sqllab/execute/", database_id=database, schema="tiny", sql=sql)["data"]
    expect("a query in SQL Lab", rows, [{"name": "AFRICA"}, {"name": "AMERICA"}])


def draw(superset: Superset, database: int) -> None:
    """The expected figures are Trino's."""
    dataset = superset.post("dataset/", database=database, schema="tiny", table_name="orders")["id"]

    def chart_rows(**query: Any) -> list[tuple[Any, ...]]:
        source = {"id": dataset, "type": "table"}
        (result,) = superset.post("chart/data", datasource=source, queries=[query])["result"]
        print(" ".join(result["query"].split()))
        return [tuple(row.values()) for row in result["data"]]

    def time_axis(grain: str) -> dict[str, str]:
        column = {"sqlExpression": "orderdate", "label": "orderdate", "expressionType": "SQL"}
        return column | {"columnType": "BASE_AXIS", "timeGrain": grain}

    def between(start: str, end: str) -> list[dict[str, str]]:
        return [{"col": "orderdate", "op": "TEMPORAL_RANGE", "val": f"{start} : {end}"}]

    def millis(year: int, month: int, day: int) -> float:
        return datetime(year, month, day, tzinfo=UTC).timestamp() * 1000

    expect(
        "a bar chart",
        chart_rows(columns=["orderstatus"], metrics=["count"], orderby=[["count", False]]),
        [("O", 7333), ("F", 7304), ("P", 363)],
    )
    by_year = chart_rows(
        columns=[time_axis("P1Y")], metrics=["count"], filters=between("1995-01-01", "1997-01-01")
    )
    expect(
        "a line chart", sorted(by_year), [(millis(1995, 1, 1), 2204), (millis(1996, 1, 1), 2297)]
    )
    top_series = chart_rows(
        columns=[time_axis("1969-12-28T00:00:00Z/P1W"), "orderpriority"],
        metrics=["count"],
        filters=between("1995-01-01", "1995-01-15"),
        series_columns=["orderpriority"],
        series_limit=1,
        series_limit_metric="count",
    )
    expect(
        "a weekly chart of the top series",
        sorted(top_series),
        [(millis(1995, 1, 1), "3-MEDIUM", 8), (millis(1995, 1, 8), "3-MEDIUM", 14)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/superset/run", description=__doc__)
    parser.add_argument("--binary", type=Path, help="use this binary instead of building one")
    parser.add_argument("--keep", action="store_true", help="leave both running, for a browser")
    args = parser.parse_args()
    # As an exception, so that the servers we started are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        Cluster(args.binary or binary.build(), home.fresh_run_folder("node"), CATALOGS) as cluster,
        running_superset() as superset,
    ):
        database = connect(superset, f"trino://superset@{HOST}:{cluster.coordinator.port}/tpch")
        browse(superset, database)
        draw(superset, database)
        if args.keep:
            print(f"Sign in at {superset.url} as admin, with {superset.password}; Ctrl-C stops it")
            with suppress(KeyboardInterrupt):
                signal.pause()


if __name__ == "__main__":
    main()
