"""A host for each node, in namespaces of our own, with links that can be cut.

Every packet between two nodes passes this process's namespace, which drops it silently while their
link is cut. Clients live there, so they reach every node at all times.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.group import Place

_INSIDE = "TRIBUTARY_IN_NAMESPACE"


def is_private() -> bool:
    return _INSIDE in os.environ


def run_privately(arguments: Sequence[str | Path]) -> bool:
    """Runs `bench` where it is root of an empty network, and where nothing outlives it."""
    spaces = ["--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"]
    command = ["unshare", *spaces, sys.executable, "-m", "bench", *arguments]
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    variables = {_INSIDE: "1", "PATH": path, "PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.run(command, env=os.environ | variables, check=False).returncode == 0


class Network:
    def __init__(self) -> None:
        if not is_private():
            raise RuntimeError("this would change the machine's own network")
        self._hosts: dict[str, str] = {}
        self._cut: list[tuple[str, str]] = []
        subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        _ip("link set lo up")

    def add_host(self, name: str) -> Place:
        subnet = f"10.0.{len(self._hosts) + 1}"
        host = self._hosts[name] = f"{subnet}.2"
        _ip(
            f"netns add {name}",
            f"link add to-{name} type veth peer name eth0 netns {name}",
            f"address add {subnet}.1/24 dev to-{name}",
            f"link set to-{name} up",
        )
        inside = [f"address add {host}/24 dev eth0", "link set eth0 up", "link set lo up"]
        _ip(*inside, f"route add default via {subnet}.1", namespace=name)
        return Place(host, 8080, 8081, ["nsenter", f"--net=/run/netns/{name}"])

    def cut(self, name: str, others: Iterable[str]) -> None:
        ends = [(self._hosts[name], self._hosts[other]) for other in others]
        links = [*ends, *((other, one) for one, other in ends)]
        _ip(*(f"rule add from {source} to {target} blackhole" for source, target in links))
        self._cut += links

    def mend(self) -> None:
        _ip(*(f"rule del from {source} to {target} blackhole" for source, target in self._cut))
        self._cut = []


def _ip(*commands: str, namespace: str | None = None) -> None:
    enter = ["nsenter", f"--net=/run/netns/{namespace}"] if namespace else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
