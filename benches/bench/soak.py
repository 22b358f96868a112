"""Many clients on three coordinators behind nginx for a long time: errors, and memory."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from bench import home, memory, report, sales
from bench.group import Group
from bench.sales import Sales
from bench.statement import Caller

_SAMPLES = 100
_MIX = {"constant": 40, "point": 50, "join": 9, "rows": 1}


def run(binary: Path, clients: int, minutes: float) -> bool:
    folder = home.fresh_run_folder("soak")
    table, stop = sales.write(folder / "shop", 20_000), threading.Event()
    with (
        Group(binary, folder, table.catalogs, workers=2) as group,
        ThreadPoolExecutor(clients) as threads,
    ):
        # With no patience, any refused or broken request counts as an error.
        callers = [Caller([group.proxy], patience=0) for _ in range(clients)]
        running = [threads.submit(_ask, it, table, seed, stop) for seed, it in enumerate(callers)]
        sizes: dict[str, list[float]] = {name: [] for name in group.nodes}
        try:
            for _ in range(_SAMPLES):
                time.sleep(minutes * 60 / _SAMPLES)
                for name, node in group.nodes.items():
                    sizes[name].append(memory.resident_mb([node.process.pid]))
        finally:
            stop.set()
        outcomes = sum((each.result() for each in running), Counter[str]())

    fifth = _SAMPLES // 5
    starts = range(0, _SAMPLES, fifth)
    header = ["median RSS in MB, up to minute", *(f"{minutes * (n + 1) / 5:g}" for n in range(5))]
    body = [
        [name, *(f"{median(samples[start : start + fifth]):.0f}" for start in starts)]
        for name, samples in sizes.items()
    ]
    print(f"## {clients} clients for {minutes:g} minutes\n\n{report.table(header, body)}\n")
    print("\n".join(f"- {count:,} {outcome}" for outcome, count in outcomes.most_common()))
    return set(outcomes) == {"right answers"}


def _ask(caller: Caller, table: Sales, seed: int, stop: threading.Event) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    with closing(caller):
        while not stop.is_set():
            [name] = rng.choices(list(_MIX), list(_MIX.values()))
            spread = str(name == "join").lower()
            statement = caller.run(table.sql(name), force_distributed=spread)
            if statement.error:
                outcomes[f"{statement.error}: {statement.message[:100]}"] += 1
            else:
                is_right = table.is_right(name, statement.rows)
                outcomes["right answers" if is_right else "wrong answers"] += 1
    return outcomes
