"""What many workers and many splits cost a coordinator. It is real, and its workers are not."""

import asyncio
import json
import re
import resource
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import median

from bench import absent_files, cpu, home, memory, report
from bench.cluster import Cluster
from bench.process import Properties
from bench.simulated_workers import ANNOUNCE_SECONDS, Task, Workers
from bench.statement import Caller, Statement

WORKERS = (10, 100, 1000)
SPLITS = (100_000, 1_000_000)

_IDLE_SECONDS = 3
# One Python process cannot keep up the true pace of a thousand workers and serve a query too.
_SLOW_ANNOUNCE_SECONDS = 2
_PATIENCE = 300
_PLANS = 5
_JOIN = """SELECT count(*) FROM tpch.sf100000.lineitem l JOIN tpch.sf100000.orders o
ON l.orderkey = o.orderkey WHERE l.shipdate > o.orderdate"""
_SESSION = {"plan_cache_enabled": "false", "retry_policy": "NONE"}
# Whether the data cache is on, which gives splits a home.
_DEALINGS = {"as asked": False, "by home": True}

_WORKERS_HEADER = (
    "workers",
    "announcements/s",
    "CPU µs each",
    "idle MB",
    "kB a worker",
    "plan a join, CPU ms",
    "its tasks",
    "run them, CPU µs each",
    "plan of a task, kB",
)
_SPLITS_HEADER = (
    "dealt",
    "workers",
    "splits",
    "plan and start, CPU s",
    "deal, CPU s",
    "CPU µs a split, in all",
    "splits a call",
    "same worker as before",
    "peak MB",
    "wall s",
)


def run(binary: Path, workers: Sequence[int], splits: Sequence[int]) -> bool:
    # Each process holds three connections for a worker.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return asyncio.run(_run(binary, workers, splits))


async def _run(binary: Path, counts: Sequence[int], sizes: Sequence[int]) -> bool:
    folder = home.fresh_run_folder("crowd")
    lake = absent_files.write(folder / "lake", sizes)
    of_workers, of_splits, is_right = [], [], True
    for dealing, is_cached in _DEALINGS.items():
        catalog = {**lake, "fs.cache.enabled": is_cached}
        for count in counts:
            own_folder = folder / f"{count}-{dealing.replace(' ', '-')}"
            async with _crowd(binary, own_folder, catalog, count) as crowd:
                if not is_cached:
                    of_workers.append([count, *await crowd.idle(), *await crowd.join()])
                for size in sizes:
                    cells, is_each_once = await crowd.place(size)
                    of_splits.append([dealing, count, f"{size:,}", *cells])
                    is_right &= is_each_once
    print(report.table(_WORKERS_HEADER, of_workers) + "\n")
    print(report.table(_SPLITS_HEADER, of_splits) + "\n")
    print("Each split was dealt exactly once." if is_right else "Splits were lost or dealt twice.")
    return is_right


@asynccontextmanager
async def _crowd(
    binary: Path, folder: Path, lake: Properties, count: int
) -> AsyncIterator["_Crowd"]:
    catalogs = {"lake": lake, "tpch": {"connector.name": "tpch"}}
    config = {"node-scheduler.include-coordinator": False}
    with Cluster(binary, folder, catalogs, config=config) as cluster:
        version = json.loads(cluster.coordinator.get("/v1/info") or "")["nodeVersion"]["version"]
        workers = Workers(count, cluster.flight_uri.removeprefix("grpc://"), version)
        crowd = _Crowd(cluster, workers)
        async with workers:
            yield crowd


class _Crowd:
    """One coordinator with its workers. Each measurement returns cells of a table."""

    def __init__(self, cluster: Cluster, workers: Workers) -> None:
        self._cluster = cluster
        self._workers = workers
        self._cpu = cpu.Clock(cluster.coordinator.process.pid)
        workers.announce_seconds = _SLOW_ANNOUNCE_SECONDS
        # The worker that each file went to in the last query.
        self._readers: dict[bytes, int] = {}
        self._count_nodes()
        self._alone_mb = memory.resident_mb(cluster.pids())

    async def idle(self) -> list[str]:
        await self._gather()
        workers = self._workers
        workers.announce_seconds = ANNOUNCE_SECONDS
        await asyncio.sleep(_SLOW_ANNOUNCE_SECONDS)
        began, spent, heard = time.monotonic(), self._cpu.seconds(), workers.announcements
        await asyncio.sleep(_IDLE_SECONDS)
        spent, heard = self._cpu.seconds() - spent, workers.announcements - heard
        rate = heard / (time.monotonic() - began)
        held = memory.resident_mb(self._cluster.pids())
        grown = (held - self._alone_mb) / workers.count
        workers.check()
        workers.announce_seconds = _SLOW_ANNOUNCE_SECONDS
        await asyncio.sleep(2 * ANNOUNCE_SECONDS)
        return [f"{it:.0f}" for it in (rate, spent / heard * 1e6, held, grown * 1e3)]

    async def join(self) -> list[object]:
        await self._gather()
        times = []
        for _ in range(_PLANS):
            spent = self._cpu.seconds()
            explained = await asyncio.to_thread(self._query, f"EXPLAIN {_JOIN}")
            times.append(self._cpu.seconds() - spent)
        plan = "\n".join(row[0] for row in explained.rows)
        if "NetworkShuffleExec" not in plan:
            raise RuntimeError(f"the join has no shuffle:\n{plan}")
        tasks = sum(map(int, re.findall(r"Stage \d+ \[(\d+) tasks?\]", plan)))
        spent = self._cpu.seconds()
        async with self._running(_JOIN, tasks):
            largest = max(task.plan_bytes for task in self._workers.tasks)
        each = (self._cpu.seconds() - spent) / tasks
        return [f"{median(times) * 1e3:.1f}", tasks, f"{each * 1e6:.0f}", f"{largest / 1e3:.1f}"]

    async def place(self, splits: int) -> tuple[list[str], bool]:
        """Also tells whether each split was dealt exactly once."""
        readers: dict[bytes, int] = {}
        dealt = calls = 0

        def receive(task: Task, reply: bytes) -> int:
            nonlocal dealt, calls
            files = absent_files.FILE_NUMBER.findall(reply)
            readers.update(dict.fromkeys(files, task.worker))
            dealt, calls = dealt + len(files), calls + 1
            return len(files)

        await self._gather()
        sql = f"SELECT sum(k) FROM lake.{absent_files.table_name(splits)}"
        began, at_first = time.monotonic(), self._cpu.seconds()
        with memory.Peak(self._cluster.pids) as peak:
            async with self._running(sql, self._workers.count):
                at_start = self._cpu.seconds()
                await self._workers.pull_splits(receive)
        at_end, wall = self._cpu.seconds(), time.monotonic() - began
        earlier, self._readers = self._readers, readers
        same = sum(readers.get(file) == worker for file, worker in earlier.items())
        cells = [
            f"{at_start - at_first:.2f}",
            f"{at_end - at_start:.2f}",
            f"{(at_end - at_first) / splits * 1e6:.1f}",
            f"{dealt / max(calls, 1):.0f}",
            f"{same / len(earlier):.0%}" if earlier else "",
            f"{peak.mb:.0f}",
            f"{wall:.1f}",
        ]
        return cells, dealt == splits and all(b"%d" % it in readers for it in range(splits))

    @asynccontextmanager
    async def _running(self, sql: str, tasks: int) -> AsyncIterator[None]:
        """The block begins when all tasks have arrived, and the query ends with it."""
        workers = self._workers
        query = asyncio.create_task(asyncio.to_thread(self._query, sql))
        try:
            await self._until(lambda: query.done() or len(workers.tasks) >= tasks)
            if query.done():
                raise RuntimeError(f"{query.result().id} ended before it had {tasks} tasks")
            yield
        finally:
            workers.end_tasks()
            await query
        workers.forget_tasks()

    async def _gather(self) -> None:
        """Workers may not have joined yet, or have been dropped while this process was busy."""
        deadline = time.monotonic() + _PATIENCE
        while await asyncio.to_thread(self._count_nodes) <= self._workers.count:
            await self._pause(deadline, ANNOUNCE_SECONDS)

    async def _until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            await self._pause(deadline, 0.02)

    async def _pause(self, deadline: float, seconds: float) -> None:
        self._workers.check()
        if time.monotonic() > deadline:
            raise TimeoutError(f"{_PATIENCE} s passed; see {self._cluster.coordinator.log}")
        await asyncio.sleep(seconds)

    def _count_nodes(self) -> int:
        return int(self._query("SELECT count(*) FROM system.runtime.nodes").rows[0][0])

    def _query(self, sql: str) -> Statement:
        with closing(Caller([self._cluster.coordinator])) as caller:
            statement = caller.run(sql, **_SESSION)
        if statement.error:
            raise RuntimeError(f"{statement.error}: {statement.message}")
        return statement
