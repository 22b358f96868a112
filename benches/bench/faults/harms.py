"""The faults. Each is a context, at whose end the node is back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import Enum

from bench.faults.network import Network
from bench.group import Group


class Target(Enum):
    ACTIVE = "the active coordinator"
    FOLLOWER = "another coordinator"
    WORKER = "a worker"
    MAJORITY = "two coordinators"
    ALL = "all coordinators"


@dataclass(frozen=True)
class Harm:
    name: str
    strike: Callable[[Group, Network, Sequence[str]], AbstractContextManager[None]]
    targets: Sequence[Target]
    # Whether a coordinator so harmed can no longer reach a quorum.
    deposes: bool = True
    # Whether clients can still reach it meanwhile.
    leaves_running: bool = False


@contextmanager
def _kill(group: Group, _: Network, names: Sequence[str]) -> Iterator[None]:
    for name in names:
        group.nodes[name].kill()
    yield
    for name in names:
        group.start(name)


@contextmanager
def _terminate(group: Group, _: Network, names: Sequence[str]) -> Iterator[None]:
    [node] = (group.nodes[name] for name in names)
    node.process.terminate()
    if status := node.process.wait(timeout=90):
        raise RuntimeError(f"exit status {status} after SIGTERM; see {node.log}")
    yield
    group.start(names[0])


@contextmanager
def _pause(group: Group, _: Network, names: Sequence[str]) -> Iterator[None]:
    for name in names:
        group.pause(name)
    yield
    for name in names:
        group.resume(name)


def _cut_from(
    others: Callable[[Group, str], Sequence[str]],
) -> Callable[[Group, Network, Sequence[str]], AbstractContextManager[None]]:
    @contextmanager
    def cut(group: Group, network: Network, names: Sequence[str]) -> Iterator[None]:
        network.cut(names[0], others(group, names[0]))
        yield
        network.mend()

    return cut


_ONE = [Target.ACTIVE, Target.FOLLOWER, Target.WORKER]

HARMS = [
    Harm("kill -9", _kill, [*_ONE, Target.MAJORITY, Target.ALL]),
    Harm("SIGSTOP", _pause, [*_ONE, Target.MAJORITY]),
    Harm("SIGTERM", _terminate, _ONE),
    Harm(
        "cut from all nodes",
        _cut_from(lambda group, name: [other for other in group.nodes if other != name]),
        _ONE,
        leaves_running=True,
    ),
    Harm("cut from the coordinators", _cut_from(Group.others), _ONE[:2], leaves_running=True),
    Harm(
        "cut from one coordinator",
        _cut_from(lambda group, name: group.others(name)[:1]),
        _ONE,
        deposes=False,
        leaves_running=True,
    ),
]
