"""The files of `docker/` and `etc/`, run as docs/deploy.md says."""

import csv
import json
import os
import re
import shutil
import subprocess
from itertools import cycle

import pytest

from bench import duck, home
from compose_stack import DOCKER, NGINX, Stack, compose_config, instruction

SECRETS = {
    "CLUSTER_SECRET": "the-secret-of-the-west",
    "EAST_SECRET": "the-secret-of-the-east",
    "MYSQL_PASSWORD": "the-password-of-the-database",
    "S3_SECRET_KEY": "the-key-of-the-bucket",
}
ETC = home.REPO / "etc"
COORDINATORS = ["coordinator-1", "coordinator-2", "coordinator-3"]
JOIN = (DOCKER / "sample.sql").read_text().split(";")[-2]


@pytest.fixture(scope="module")
def stack(binary, tmp_path_factory):
    with Stack(binary, tmp_path_factory.mktemp("stack"), SECRETS) as running:
        running.wait_until("s3", *fetch("s3", 9000, "/minio/health/cluster"))
        running.wait_until("nginx", *fetch("nginx", 8080, "/v1/info"))
        yield running


@pytest.fixture(scope="module")
def top_nations():
    with duck.connect("tpch") as connection:
        connection.execute("CALL dbgen(sf = 0.01)")
        return connection.execute(
            """SELECT n_name, count(*)::varchar FROM orders, customer, nation
            WHERE c_custkey = o_custkey AND n_nationkey = c_nationkey
            GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 5"""
        ).fetchall()


def fetch(host, port, path):
    """A command that succeeds on a 200."""
    request = rf"printf 'GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n' >&3"
    return (
        "bash",
        "-c",
        f"exec 3<>/dev/tcp/{host}/{port} && {request} && head -1 <&3 | grep ' 200 '",
    )


def sql(stack, *arguments):
    done = stack.run("sql", "--format", "csv", *arguments)
    assert done.returncode == 0, done.stderr
    return [tuple(row) for row in csv.reader(done.stdout.splitlines())][1:]


def load(binary, etc, variables=None):
    """With no network, since the examples name the usual ports of this machine."""
    command = ["unshare", "--user", "--net", binary, "sql", "--etc", etc, "-e", "SELECT 1"]
    environment = os.environ | (variables or {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def active(stack, among):
    """Waits until one of these coordinators is active."""
    turns, asked = cycle(among), []

    def next_is_active():
        asked.append(next(turns))
        return stack.execute("sql", *fetch(asked[-1], 8080, "/health/active")).returncode == 0

    stack.running["nginx"].wait_until(next_is_active, "a coordinator was active")
    return asked[-1]


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_refuses_to_start_without_a_secret(secret):
    refused = compose_config(SECRETS | {secret: ""})
    assert refused.returncode != 0 and secret in refused.stderr


def test_only_nginx_is_published_and_only_on_loopback():
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    ports = [(name, p["host_ip"]) for name, it in services.items() for p in it.get("ports", [])]
    assert ports == [("nginx", "127.0.0.1")]


def test_the_image_is_built_with_the_workspaces_rust_and_is_not_root():
    version = re.search(r'rust-version = "(.+)"', (home.REPO / "Cargo.toml").read_text())[1]
    assert f"FROM rust:{version}-" in (DOCKER / "Dockerfile").read_text()
    assert int(instruction("USER").split(":")[0]) > 0


def test_nginx_takes_its_config(stack):
    checked = stack.execute("nginx", *NGINX, "-t")
    assert checked.returncode == 0 and "[warn]" not in checked.stderr, checked.stderr


def test_all_nodes_meet_by_their_names_and_over_tls(stack):
    expected = [(f"https://{name}:8443",) for name in [*COORDINATORS, "worker-1", "worker-2"]]
    listing = "SELECT http_uri FROM system.runtime.nodes ORDER BY 1"
    stack.running["nginx"].wait_until(lambda: sql(stack, "-e", listing) == expected, "all met")


def test_three_sources_are_joined_before_and_after_a_coordinator_is_lost(stack, top_nations):
    assert sql(stack, "-f", "/sample.sql") == top_nations
    assert stack.execute("s3", "find", "/data/warehouse", "-name", "*.parquet").stdout

    lost = active(stack, COORDINATORS)
    stack.running[lost].kill()
    assert sql(stack, "-e", JOIN) == top_nations
    active(stack, [name for name in COORDINATORS if name != lost])
    sql(stack, "-e", "INSERT INTO iceberg.shop.orders VALUES (0, 0, DATE '2020-01-01')")

    stack.start(lost)
    stack.wait_until_healthy(lost)
    count = ["-e", "SELECT count(*) FROM iceberg.shop.orders", "--format", "csv"]
    counted = stack.execute(lost, "tributary", "sql", "--server", "http://127.0.0.1:8080", *count)
    assert counted.stdout.split()[1:] == ["15001"], counted.stderr

    logs = "".join(server.log.read_text() for server in stack.running.values())
    assert [secret for secret in SECRETS.values() if secret in logs] == []


def test_each_connector_has_an_example(binary, tmp_path):
    (tmp_path / "catalog").mkdir()
    (tmp_path / "catalog" / "a.properties").write_text("connector.name=?")
    refusal = load(binary, tmp_path).stderr
    connectors = set(re.search(r"one of ([\w, -]+)", refusal)[1].split(", "))
    shipped = "".join(file.read_text() for file in ETC.glob("*/*.properties"))
    named = set(re.findall(r"^connector\.name=(.+)$", shipped, re.MULTILINE))
    other_names = {"hbase-connector": "hbase", "hive-hadoop2": "hive"}
    assert {other_names.get(n, n) for n in connectors} == {other_names.get(n, n) for n in named}


def test_every_example_loads_with_no_warning(binary, tmp_path):
    shutil.copy(ETC / "config.properties", tmp_path)
    examples = shutil.copytree(ETC / "examples", tmp_path / "catalog")
    text = "".join(file.read_text() for file in examples.glob("*.properties"))
    loaded = load(binary, tmp_path, dict.fromkeys(re.findall(r"\$\{ENV:(\w+)", text), "x"))
    assert (loaded.returncode, loaded.stderr) == (0, "")
