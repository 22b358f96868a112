"""The clients that use a cluster while it is harmed, and what they hold against it."""

import itertools
import json
import random
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import requests

from bench.faults.history import History
from bench.group import Group
from bench.sales import Sales
from bench.statement import Caller

# A catalog's value is the one row of the one table under its root.
_VALUES = 1000
# Short histories keep the checker quick.
_SECONDS_PER_NAME = 5
_MAY_BE_RUN_AGAIN = {
    "REMOTE_TASK_ERROR",
    "REMOTE_HOST_GONE",
    "NO_NODES_AVAILABLE",
    "SERVER_SHUTTING_DOWN",
}
_CHANGED_NOTHING = {"NO_QUORUM", "SERVER_SHUTTING_DOWN"}
_NOT_KNOWN = {"OUTCOME_UNKNOWN", "REMOTE_HOST_GONE"}


class Clients:
    def __init__(self, group: Group, sales: Sales, folder: Path) -> None:
        self.history = History()
        self.counts: Counter[str] = Counter()
        self.complaints: list[str] = []
        self.stop = threading.Event()
        self._group = group
        self._sales = sales
        self._folder = folder
        self._values = itertools.cycle(range(_VALUES))
        for value in range(_VALUES):
            (folder / str(value) / "s").mkdir(parents=True)
            (folder / str(value) / "s" / "t.csv").write_text(f"v\n{value}\n")

    def keep_querying(self, rng: random.Random) -> None:
        with closing(Caller([self._group.proxy])) as caller:
            while not self.stop.wait(0.05):
                name, policy = rng.choice(["join", "rows"]), rng.choice(["BEFORE_ROWS", "QUERY"])
                sql = self._sales.sql(name)
                statement = caller.submit(sql, force_distributed="true", retry_policy=policy)
                while statement.next_uri:
                    # A slow client is more often in the middle of a result when a fault strikes.
                    time.sleep(rng.uniform(0, 0.1))
                    caller.advance(statement)
                if statement.error is None and self._sales.is_right(name, statement.rows):
                    self.counts["queries answered rightly"] += 1
                elif statement.error in _MAY_BE_RUN_AGAIN:
                    when = "after" if statement.rows else "before"
                    self.counts[f"queries failed with {statement.error} {when} any row"] += 1
                else:
                    outcome = f"{statement.error} {statement.message}" if statement.error else ""
                    self.complaints.append(f"{statement.id}: {outcome or 'a wrong result'}")

    def keep_changing(self, rng: random.Random) -> None:
        while not self.stop.wait(0.05):
            catalog = f"k{int(time.monotonic() / _SECONDS_PER_NAME)}_{rng.randrange(2)}"
            act = rng.choice([self.create, self.drop, self.replace, self.read, self.read])
            act(catalog, rng.choice(self._group.coordinators))

    def create(self, catalog: str, via: str) -> None:
        value = next(self._values)
        root = self._folder / str(value)
        sql = f"CREATE CATALOG {catalog} USING files WITH (\"files.root\" = '{root}')"
        self._change(catalog, via, sql, "ALREADY_EXISTS", value)

    def drop(self, catalog: str, via: str) -> None:
        self._change(catalog, via, f"DROP CATALOG {catalog}", "CATALOG_NOT_FOUND", None)

    def replace(self, catalog: str, via: str) -> None:
        self.send_form("PUT", catalog, via)

    def send_form(self, method: str, catalog: str, via: str) -> bool:
        """Tells whether that very coordinator acknowledged the change."""
        began, value = time.monotonic(), next(self._values)
        properties = {"files.root": str(self._folder / str(value))}
        information = {"catalogName": catalog, "connectorName": "files", "properties": properties}
        with requests.Session() as session:
            session.trust_env = False
            try:
                status = session.request(
                    method,
                    f"{self._group.nodes[via].url}/v1/catalog",
                    files={"catalogInformation": (None, json.dumps(information))},
                    headers={"X-Presto-User": "test"},
                    timeout=30,
                ).status_code
            except requests.RequestException:
                status = 500
        if status == 503:
            self.counts["changes refused"] += 1
        elif status in (201, 302, 404, 500):
            applied = None if status == 500 else status == 201
            operation = {"replace" if method == "PUT" else "create": [value, applied]}
            self.history.add(catalog, began, operation, known=applied is not None)
        else:
            self.complaints.append(f"{method} of {catalog}: HTTP {status}")
        return status == 201

    def read(self, catalog: str, via: str) -> bool:
        """Tells whether the answer was one that claims to be the latest."""
        began = time.monotonic()
        with closing(self._caller(via)) as caller:
            statement = caller.run(f"SELECT v FROM {catalog}.s.t")
        if statement.error in _MAY_BE_RUN_AGAIN:
            return False
        if statement.error not in (None, "CATALOG_NOT_FOUND"):
            self.complaints.append(f"{statement.id}: {statement.error} {statement.message}")
            return False
        if "STALE_STATE" in statement.warnings:
            self.counts["reads of the last known state"] += 1
            return False
        [[value]] = [[None]] if statement.error else statement.rows
        self.history.add(catalog, began, {"read": value}, known=True)
        return True

    def _change(self, catalog: str, via: str, sql: str, declined: str, value: int | None) -> None:
        began = time.monotonic()
        with closing(self._caller(via)) as caller:
            statement = caller.run(sql)
        if statement.error in _CHANGED_NOTHING:
            self.counts["changes refused"] += 1
        elif statement.error in {None, declined} | _NOT_KNOWN:
            applied = None if statement.error in _NOT_KNOWN else statement.error is None
            operation = {"drop": applied} if value is None else {"create": [value, applied]}
            self.history.add(catalog, began, dict(operation), known=applied is not None)
        else:
            self.complaints.append(f"{statement.id}: {statement.error} {statement.message}")

    def _caller(self, via: str) -> Caller:
        return Caller([self._group.nodes[name] for name in [via, *self._group.others(via)]])
