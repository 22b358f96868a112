"""One join on two workers, whose probe side waits many minutes for its build side."""

import time
from pathlib import Path

from bench import home, services
from bench.cluster import Catalogs, Cluster

_CATALOGS: Catalogs = {
    "postgresql": services.POSTGRESQL_CATALOG,
    "tpch": {"connector.name": "tpch"},
}
# The probe side has stages of its own, which start only once the build side is read.
_JOIN = """\
SELECT count(*), sum(orders) FROM (
    SELECT custkey, count(*) AS orders FROM tpch.tiny.orders GROUP BY custkey
) JOIN postgresql.long_query.{build} ON custkey = id"""
_SESSION = {
    "force_distributed": "true",
    "join_reordering_strategy": "NONE",
    "retry_policy": "NONE",
}


def run(binary: Path, minutes: float) -> bool:
    with services.running(), services.connect_postgresql() as database:
        database.execute("DROP SCHEMA IF EXISTS long_query CASCADE")
        database.execute("CREATE SCHEMA long_query")
        for name, seconds in (("quick", 0), ("slow", minutes * 60)):
            rows = f"SELECT id::bigint FROM pg_sleep({seconds}), generate_series(1, 100) AS id"
            database.execute(f"CREATE VIEW long_query.{name} AS {rows}".encode())
        with Cluster(binary, home.fresh_run_folder("long"), _CATALOGS, workers=2) as cluster:
            expected = cluster.query(_JOIN.format(build="quick"), session_properties=_SESSION)
            began = time.monotonic()
            answer = cluster.query(_JOIN.format(build="slow"), session_properties=_SESSION)
            taken = (time.monotonic() - began) / 60
    verdict = "the same as" if answer == expected else "not that of"
    print(f"The answer came after {taken:.1f} minutes, and is {verdict} the join without a wait.")
    return answer == expected
