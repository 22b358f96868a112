"""What a group of coordinators costs a short query, and what long queries cost it."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from bench import home, pages, report, sales
from bench.group import Group
from bench.process import Server
from bench.statement import Caller

_ROUNDS = 1000
_LONG_QUERIES = 8
_LONG = "SELECT count(*) FROM shop.s.sales a JOIN shop.s.sales b ON a.id % 2 = b.id % 2 WHERE a.id + b.k < 0"  # noqa: E501


def run(binary: Path) -> bool:
    folder = home.fresh_run_folder("coordinators")
    table = sales.write(folder / "shop", 1_000_000)
    figures = []
    with (
        Group(binary, folder / "one", table.catalogs, coordinators=1) as one,
        Group(binary, folder / "three", table.catalogs, coordinators=3) as three,
    ):
        follower = three.others(three.active())[0]
        pairs = {
            "directly": (one.nodes["c1"], three.nodes[follower]),
            "through nginx": (one.proxy, three.proxy),
            "through nginx, by connection": (one.sticky_proxy, three.sticky_proxy),
        }
        for name in ("constant", "point"):
            for way, (alone, grouped) in pairs.items():
                askers = {"one": _asker(alone), "three": _asker(grouped)}
                times = _in_turn(askers, table.sql(name), _ROUNDS)
                cells = [f"{times['one'] * 1000:.2f}", f"{times['three'] * 1000:.2f}"]
                what = "`SELECT 1`" if name == "constant" else "one row of a Parquet file"
                figures.append([f"{what}, {way}", *cells, f"{times['three'] / times['one']:.2f}"])
        header = [f"median ms of {_ROUNDS}", "one coordinator", "three", "ratio"]
        print(report.table(header, figures) + "\n")

        node = one.nodes["c1"]
        short = partial(_in_turn, {"short": _asker(node)}, table.sql("point"), 20)
        idle = short()["short"]
        with closing(Caller([node])) as caller:
            for _ in range(_LONG_QUERIES):
                caller.advance(caller.submit(_LONG))
        busy = short()["short"]
        still_running = one.metric("c1", "queries_running")
    print(f"Beside {_LONG_QUERIES} long queries that one row takes {busy * 1000:.0f} ms, ", end="")
    print(f"and {idle * 1000:.0f} ms on an idle node.")
    return still_running == _LONG_QUERIES


def _asker(server: Server) -> Callable[[str], int]:
    return partial(pages.count_rows, HTTPConnection(server.host, server.port, timeout=600))


def _in_turn(askers: Mapping[str, Callable[[str], int]], sql: str, rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in askers}
    for _ in range(rounds):
        for name, ask in askers.items():
            began = time.perf_counter()
            if ask(sql) != 1:
                raise RuntimeError(f"{sql} did not give one row")
            seconds[name].append(time.perf_counter() - began)
    return {name: median(each) for name, each in seconds.items()}
