"""A join with, and a copy of, a `lineitem` that lies at the far end of a slow link."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import home, report, rows
from bench.cluster import FILES_CATALOG, Catalogs, Cluster
from bench.data import Dataset
from bench.link import Link
from bench.rows import Row

_MEGABITS = 100
_ROUND_TRIP = 0.05
_CUTS = 10
_CUT_SECONDS = 0.2
# Longer than the connector keeps a table's columns, so that every run asks for them.
_PAUSE = 1.2

# Each aggregate takes both tables, so the remote cluster can compute none.
_JOIN = """
    SELECT l_shipmode, count(*), sum(l_extendedprice * weight), sum(l_quantity * weight),
           max(l_comment || tag)
    FROM {lineitem} JOIN {picked} ON l_orderkey = orderkey
    GROUP BY l_shipmode ORDER BY l_shipmode
"""
_COPY = """
    SELECT count(*), sum(l_orderkey), sum(l_extendedprice), sum(l_quantity),
           sum(length(l_shipmode)), sum(length(l_comment)), max(l_comment)
    FROM {lineitem}
"""
_UNFILTERED = {"enable_dynamic_filtering": "false"}
_UNPUSHED = {"subquery_pushdown_enabled": "false"}


@dataclass(frozen=True)
class _Run:
    answer: list[Row]
    seconds: float
    carried: int


def run(binary: Path, dataset: Dataset, runs: int) -> bool:
    folder = home.fresh_run_folder("data-centers")
    picked = folder / "local" / "s" / "picked.parquet"
    picked.parent.mkdir(parents=True)
    with dataset.open_in_duckdb() as duckdb:
        duckdb.sql(
            """SELECT o_orderkey AS orderkey, (o_orderkey % 7)::int AS weight, o_orderstatus AS tag
            FROM orders ORDER BY hash(o_orderkey) LIMIT (SELECT count(*) // 1000 FROM orders)"""
        ).write_parquet(str(picked))
        names = {"lineitem": "lineitem", "picked": f"'{picked}'"}
        joined, copied = (
            rows.normalize(duckdb.execute(sql.format(**names)).fetchall()) for sql in (_JOIN, _COPY)
        )
    names = {"lineitem": f"dc.files.{dataset.schema}.lineitem", "picked": "local.s.picked"}
    join, copy = _JOIN.format(**names), _COPY.format(**names)

    with (
        Cluster(binary, folder / "far", {"files": FILES_CATALOG}) as far,
        Link(far.coordinator.port, megabits=_MEGABITS, round_trip=_ROUND_TRIP) as link,
        Cluster(binary, folder / "near", _near_catalogs(folder, link)) as near,
    ):
        first = _measure(near, link, join, {})
        variants = [(join, {}), (join, _UNFILTERED), (copy, _UNPUSHED)]
        rounds = [[_measure(near, link, *variant) for variant in variants] for _ in range(runs)]
        filtered, unfiltered, bulk = zip(*rounds, strict=True)
        cut, cuts = _measure_with_cuts(near, link, copy, bulk[0].carried)

    lines = {
        "join, with the filter": (filtered, joined),
        "the same, as the cluster's first query": ((first,), joined),
        "join, filter off": (unfiltered, joined),
        "all rows": (bulk, copied),
        f"all rows, the link cut {cuts} times": ((cut,), copied),
    }
    body, are_right = [], True
    for name, (measured, expected) in lines.items():
        is_right = all(rows.same_rows(each.answer, expected) for each in measured)
        are_right &= is_right
        body.append(
            [
                name,
                f"{_seconds(measured):.2f}",
                f"{_bytes(measured):,.0f}",
                "exact" if is_right else "WRONG",
            ]
        )
    print(
        report.table([f"median of {runs}", "seconds", "bytes, both ways", "against DuckDB"], body)
    )
    fewer, faster = _bytes(unfiltered) / _bytes(filtered), _seconds(unfiltered) / _seconds(filtered)
    print(f"\nThe filter: {fewer:.0f}x fewer bytes (target 100), {faster:.1f}x faster (target 10).")
    share = _bytes(bulk) * 8e-6 / _seconds(bulk) / _MEGABITS
    print(f"All rows fill {share:.0%} of the link (target 80%).")
    return are_right and cuts == _CUTS


def _near_catalogs(folder: Path, link: Link) -> Catalogs:
    return {
        "dc": {"connector.name": "dc", "connection-url": link.url},
        "local": {"connector.name": "files", "files.root": folder / "local"},
    }


def _seconds(measured: tuple[_Run, ...]) -> float:
    return median(each.seconds for each in measured)


def _bytes(measured: tuple[_Run, ...]) -> float:
    return median(each.carried for each in measured)


def _measure(near: Cluster, link: Link, sql: str, session: dict[str, str]) -> _Run:
    time.sleep(_PAUSE)
    carried, began = link.carried, time.perf_counter()
    answer = near.query(sql, session_properties=session)
    return _Run(answer, time.perf_counter() - began, link.carried - carried)


def _measure_with_cuts(near: Cluster, link: Link, sql: str, size: int) -> tuple[_Run, int]:
    """Also gives how many cuts fell within the transfer."""
    cuts, step = 0, size // (_CUTS + 2)
    with ThreadPoolExecutor() as threads:
        next_cut = link.carried + step
        transfer = threads.submit(_measure, near, link, sql, _UNPUSHED)
        while cuts < _CUTS and not transfer.done():
            if link.carried >= next_cut:
                link.cut(_CUT_SECONDS)
                cuts, next_cut = cuts + 1, link.carried + step
            time.sleep(0.005)
        return transfer.result(), cuts
