"""Strikes a cluster with seeded faults, and then judges all that its clients were told."""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median

from bench import home, nginx, report, sales
from bench.faults import network
from bench.faults.clients import Clients
from bench.faults.harms import HARMS, Harm, Target
from bench.faults.network import Network
from bench.group import Group

_CONFIG = {
    "internal-communication.shared-secret": "faults",
    "http-server.authentication.type": "INSECURE",
    # A POST whose answer was lost leaves a query that nobody reads, and a drain waits for that.
    "query.client.timeout": "40s",
}
# Some faults must outlast the silence after which a node counts as lost.
_SECONDS_HELD = [0.1, 0.2, 0.3, 0.5, 0.5, 0.5, 1, 1, 1.5, 6]


def run(binary: Path, checker: Path, faults: int, seed: int, failover_limit: float) -> bool:
    if not network.is_private():
        nginx.install()
        numbers = [f"--faults={faults}", f"--seed={seed}", f"--failover-limit={failover_limit}"]
        return network.run_privately(["faults", "--binary", binary, "--checker", checker, *numbers])

    folder, rng, net = home.fresh_run_folder("faults"), random.Random(seed), Network()
    table = sales.write(folder / "shop", 60_000)
    with (
        Group(binary, folder, table.catalogs, 3, 2, _CONFIG, net.add_host) as group,
        ThreadPoolExecutor(8) as threads,
    ):
        clients = Clients(group, table, folder / "values")
        striker = _Striker(group, net, clients, threads)
        group.proxy.wait_until(group.proxy.is_ready, "nginx was ready")
        loops = [clients.keep_querying] * 2 + [clients.keep_changing] * 3
        running = [threads.submit(loop, random.Random(rng.random())) for loop in loops]
        try:
            for harm, target in islice(_schedule(rng), faults):
                striker.strike(harm, target, rng)
        except BaseException:
            group.__exit__()
            raise
        finally:
            clients.stop.set()
        for each in running:
            each.result()
        _read_all_after_a_crash(group, clients)

    (folder / "history.json").write_text(json.dumps(clients.history.by_catalog))
    tangled = clients.history.not_linearizable(checker)
    complaints = clients.complaints + [f"the history of {it} is not linearizable" for it in tangled]
    complaints += [f"a failover took {it:.2f} s" for it in striker.failovers if it > failover_limit]
    if not clients.counts["queries answered rightly"] or not clients.history.count(known=True):
        complaints.append("the clients got nothing done")
    print(f"## {faults} faults with seed {seed}\n\n{_figures(striker, clients)}\n")
    print("\n".join(f"- {each}" for each in complaints) or "Every promise was kept.")
    print(f"The logs and the history are in {folder}", file=sys.stderr)
    return not complaints


def _schedule(rng: random.Random) -> Iterator[tuple[Harm, Target]]:
    """Every kind comes once before any comes again."""
    kinds = [(harm, target) for harm in HARMS for target in harm.targets]
    while True:
        yield from rng.sample(kinds, len(kinds))


class _Striker:
    def __init__(
        self, group: Group, net: Network, clients: Clients, threads: ThreadPoolExecutor
    ) -> None:
        self.struck: Counter[str] = Counter()
        self.failovers: list[float] = []
        self._group = group
        self._net = net
        self._clients = clients
        self._threads = threads

    def strike(self, harm: Harm, target: Target, rng: random.Random) -> None:
        group, active = self._group, self._group.active()
        victims = {
            Target.ACTIVE: [active],
            Target.FOLLOWER: [rng.choice(group.others(active))],
            Target.WORKER: [rng.choice(group.workers)],
            Target.MAJORITY: rng.sample(group.coordinators, 2),
            Target.ALL: group.coordinators,
        }[target]
        self.struck[harm.name] += 1
        clock = time.strftime("%H:%M:%S", time.gmtime())
        print(f"{clock} {harm.name}: {target.value}, {' '.join(victims)}", file=sys.stderr)
        with harm.strike(group, self._net, victims):
            if target is Target.ACTIVE and harm.deposes:
                self._watch_failover(active, harm.leaves_running)
            time.sleep(rng.choice(_SECONDS_HELD))
        group.wait_until_whole()
        time.sleep(rng.uniform(0.1, 0.5))

    def _watch_failover(self, deposed: str, is_running: bool) -> None:
        group, clients, began = self._group, self._clients, time.monotonic()
        catalog = f"deposed_{len(self.failovers)}"
        change = is_running and self._threads.submit(clients.send_form, "POST", catalog, deposed)
        group.active(among=group.others(deposed))
        self.failovers.append(time.monotonic() - began)
        if change:
            if group.is_active(deposed):
                clients.complaints.append(f"{deposed} was active beside its successor")
            if change.result():
                clients.complaints.append(f"{deposed} accepted {catalog} while it was cut off")
            clients.counts["changes sent to a deposed coordinator"] += 1
            clients.history.by_catalog.setdefault(catalog, [])


def _read_all_after_a_crash(group: Group, clients: Clients) -> None:
    """A change that was acknowledged and lost then makes its catalog's history fail."""
    for name in group.coordinators:
        group.nodes[name].kill()
    for name in group.coordinators:
        group.start(name)
    group.wait_until_whole()
    for catalog in list(clients.history.by_catalog):
        for name in group.coordinators:
            if not any(clients.read(catalog, name) for _ in range(10)):
                clients.complaints.append(f"{catalog} could not be read on {name} at the end")


def _figures(striker: _Striker, clients: Clients) -> str:
    failovers = striker.failovers or [0]
    figures = {
        **{f"faults: {name}": count for name, count in sorted(striker.struck.items())},
        **dict(sorted(clients.counts.items())),
        "checked operations on catalogs, with a known outcome": clients.history.count(known=True),
        "checked changes with no known outcome": clients.history.count(known=False),
        "failovers": len(striker.failovers),
        "seconds until another was active, median": f"{median(failovers):.2f}",
        "seconds until another was active, most": f"{max(failovers):.2f}",
    }
    return report.table(["", "measured"], [[name, str(value)] for name, value in figures.items()])
