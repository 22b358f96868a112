"""Runs the services of `docker/compose.yaml` with no Docker engine.

Compose itself reads the file. Each service is then a plain process with its own address, host
name, environment and mounts, on a network of namespaces that reaches nothing else. Programs from
conda-forge and the binary under test take the place of the images.
"""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from bench import home, nginx
from bench.process import Server

DOCKER = home.REPO / "docker"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
NGINX = ["nginx", "-p", "/nginx", "-c", "/etc/nginx/nginx.conf", "-e", "stderr"]

# What the MySQL image's entry point does at a first start.
MYSQL = """
echo "CREATE USER $MYSQL_USER IDENTIFIED BY '$MYSQL_PASSWORD';" |
    cat - /docker-entrypoint-initdb.d/*.sql >/tmp/first.sql
set -- --no-defaults --datadir=/var/lib/mysql --innodb-use-native-aio=OFF \
    --innodb-flush-method=nosync --innodb-doublewrite=OFF --innodb-redo-log-capacity=8M
mysqld "$@" --initialize-insecure --init-file=/tmp/first.sql && exec mysqld "$@"
"""


def compose_config(secrets):
    home.run_with_env("install_tool compose docker-compose=5")
    command = [home.TOOLS / "compose/bin/docker-compose", "--file", DOCKER / "compose.yaml"]
    command += ["--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, env=secrets, capture_output=True, text=True, check=False)


def instruction(name):
    """What the Dockerfile's last line of this kind says."""
    return re.findall(rf"^{name} (.+)$", (DOCKER / "Dockerfile").read_text(), re.MULTILINE)[-1]


class Stack:
    """Runs for the length of a `with` block."""

    def __init__(self, binary, folder, secrets):
        config = compose_config(secrets)
        assert (config.returncode, config.stderr) == (0, "")
        self.services = json.loads(config.stdout)["services"]
        self.running = {}
        self._binary, self._folder = binary, folder
        self._addresses = {name: f"10.0.0.{n}" for n, name in enumerate(self.services, 2)}
        home.run_with_env("install_tool bubblewrap bubblewrap")
        self._nginx = nginx.install()

    def __enter__(self):
        # The namespaces last until this shell's input ends.
        self._holder = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--net", "--mount", "sh", "-ec", self._wiring],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        try:
            assert self._holder.stdout.readline() == b"wired\n"
            hosts = {"localhost": "127.0.0.1", **self._addresses}
            (self._folder / "hosts").write_text("".join(f"{a} {n}\n" for n, a in hosts.items()))
            self._up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self.running.values():
            server.kill()
        self._holder.communicate()

    def start(self, name):
        (self._folder / name).mkdir(exist_ok=True)
        command = self._inside(name, self._entry_point(name))
        self.running[name] = Server(command, self._folder / name, 8080, self._addresses[name])

    def run(self, name, *arguments):
        """As `docker compose run` does."""
        return self.execute(name, *self._entry_point(name), *arguments)

    def execute(self, name, *command):
        """With the service's address, files and environment."""
        inside = self._inside(name, command)
        return subprocess.run(inside, input="", capture_output=True, text=True, timeout=120)

    def wait_until(self, name, *command):
        """Until the command succeeds there."""

        def succeeds():
            if failed := self.execute(name, *command).returncode:
                time.sleep(0.2)  # Each try starts several processes.
            return not failed

        self.running[name].wait_until(succeeds, f"{name} passed {command}", timeout=180)

    def wait_until_healthy(self, name):
        kind, *check = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        self.wait_until(name, *check)

    @property
    def _wiring(self):
        lines = ["mount -t tmpfs none /run", "ip link add hub up type bridge"]
        for number, (name, address) in enumerate(self._addresses.items()):
            lines += [
                f"ip netns add {name}",
                f"ip link add to{number} up master hub type veth peer name eth0 netns {name}",
                f"nsenter --net=/run/netns/{name} sh -ec 'ip link set lo up; ip link set eth0 up;"
                f" ip address add {address}/24 dev eth0'",
            ]
        return "\n".join([*lines, "echo wired", "exec cat"])

    def _up(self):
        """As `docker compose up --wait` does."""
        waiting = {name: it for name, it in self.services.items() if "profiles" not in it}
        while waiting:
            needs = {name: it.get("depends_on", {}) for name, it in waiting.items()}
            free = [name for name in waiting if needs[name].keys() <= self.running.keys()]
            assert free, f"{list(waiting)} depend on what does not start"
            for name in free:
                for other, need in needs[name].items():
                    if need["condition"] == "service_healthy":
                        self.wait_until_healthy(other)
                self.start(name)
                del waiting[name]
        for name in self.running:
            if "healthcheck" in self.services[name]:
                self.wait_until_healthy(name)

    def _entry_point(self, name):
        if own := self.services[name].get("entrypoint"):
            return own
        return {
            "tributary": json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD")),
            "mysql": ["sh", "-c", MYSQL],
            "nginx": [*NGINX, "-g", "daemon off; master_process off;"],
        }[self.services[name]["image"].split(":")[0]]

    def _inside(self, name, command):
        service = self.services[name]
        user, group = instruction("USER").split(":")
        box = ["--die-with-parent", "--unshare-user", "--uid", user, "--gid", group]
        box += ["--unshare-uts", "--hostname", service.get("hostname", "container")]
        for shared in ("/usr", "/bin", "/lib", "/lib64", "/proc", "/sys", home.TOOLS):
            box += ["--ro-bind-try", shared, shared]
        box += ["--dev", "/dev", "--ro-bind", self._folder / "hosts", "/etc/hosts"]
        box += ["--tmpfs", "/usr/local/bin", "--ro-bind", self._binary, "/usr/local/bin/tributary"]
        for folder in service.get("tmpfs", []):
            box += ["--tmpfs", folder]
        for volume in service["volumes"]:
            source = Path(volume["source"])
            if volume["type"] == "volume":
                source = self._folder / "volumes" / source
                source.mkdir(parents=True, exist_ok=True)
            box += ["--ro-bind" if volume.get("read_only") else "--bind", source, volume["target"]]
        if service.get("read_only"):
            box += ["--remount-ro", "/"]
        else:
            for folder in ("/tmp", "/nginx/var/tmp/nginx", "/nginx/var/run/nginx"):
                box += ["--dir", folder]
        programs = [self._nginx.parent, home.TOOLS / "mysql/bin", home.TOOLS / "minio/bin"]
        path = os.pathsep.join(map(str, [*programs, SYSTEM_PATH]))
        box += ["--chdir", "/", "--clearenv", "--setenv", "PATH", path, "--setenv", "HOME", "/"]
        for variable, value in service.get("environment", {}).items():
            box += ["--setenv", variable, value]
        enter = ["nsenter", f"--target={self._holder.pid}", "--user", "--preserve-credentials"]
        enter += ["--mount", "nsenter", f"--net=/run/netns/{name}"]
        return [*enter, home.TOOLS / "bubblewrap/bin/bwrap", *box, *command]
