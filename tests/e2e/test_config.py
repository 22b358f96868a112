"""A wrong config stops the start with exit status 2, and names the file and the key."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

SHIPPED = Path(__file__).parents[2] / "etc"


def run(binary, etc, files, *command, env=None):
    for name, text in files.items():
        (etc / name).parent.mkdir(parents=True, exist_ok=True)
        (etc / name).write_bytes(text.encode())
    command = command or ("sql", "--format", "csv", "-e", "SHOW CATALOGS")
    return subprocess.run(
        [binary, *command, "--etc", etc],
        capture_output=True,
        text=True,
        timeout=60,
        env={**os.environ, **(env or {})},
        check=False,
    )


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("config.properties", "http-server.http.prot=1", "Did you mean 'http-server.http.port'?"),
        ("config.properties", "Coordinator=true", "Did you mean 'coordinator'?"),
        ("config.properties", "coordinator=yes", "'coordinator' must be true or false"),
        ("config.properties", "http-server.http.port=70000", "'http-server.http.port' cannot"),
        ("config.properties", "query.max-memory-per-node=4", "such as 512MB"),
        ("config.properties", "grpc.port=1\ngrpc.port=2", "'grpc.port' is set twice"),
        ("config.properties", "discovery.uri=localhost:8080", "'discovery.uri' must list"),
        ("config.properties", "node.bind-ip=0.0.0.0", "shared-secret' is required"),
        ("node.properties", "node.id=${ENV:NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE"),
        ("catalog/a.properties", "connector.name=mysq", "Did you mean 'mysql'?"),
        ("catalog/a.properties", "conector.name=tpch", "'connector.name' is required"),
        ("catalog/a.properties", "connector.name=files", "'files.root' is required"),
        ("catalog/a.properties", "connector.name=memory\nsize=1", "unknown key 'size'"),
        ("catalog/system.properties", "connector.name=tpch", "already is a catalog 'system'"),
    ],
)
def test_a_wrong_config_is_named(binary, tmp_path, file, text, expected):
    result = run(binary, tmp_path, {file: text})
    assert result.returncode == 2
    assert file in result.stderr
    assert expected in result.stderr


def test_a_missing_folder_is_named(binary, tmp_path):
    result = run(binary, tmp_path / "absent", {})
    assert (result.returncode, "absent" in result.stderr) == (2, True)


def test_a_taken_port_is_named(binary, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = f"http-server.http.port={taken.getsockname()[1]}"
        result = run(binary, tmp_path, {"config.properties": config}, "server")
    assert (result.returncode, "'http-server.http.port'" in result.stderr) == (2, True)


def test_files_as_people_write_them(binary, tmp_path):
    files = {
        "config.properties": "\ufeff# mine\r\n\r\ncoordinator = TRUE \r\n"
        "query.max-memory-per-node: 1 gb\r\nmemory.heap-headroom-per-node=1GB\r\n",
        "catalog/Sales.properties": "connector.name=${ENV:KIND}\r\n",
        "catalog/old.properties.bak": "not read",
    }
    result = run(binary, tmp_path, files, env={"KIND": "tpch"})
    assert result.stdout.split() == ["Catalog", "sales", "system"]
    assert "'memory.heap-headroom-per-node' has no effect" in result.stderr


def test_the_shipped_config_and_its_examples_load(binary, tmp_path):
    etc = shutil.copytree(SHIPPED, tmp_path / "etc")
    shutil.copytree(etc / "examples", etc / "catalog", dirs_exist_ok=True)
    with socket.socket() as deaf:
        # A listing asks the other data centre, which must be no stranger's server.
        deaf.bind(("127.0.0.1", 0))
        remote = (etc / "catalog" / "dc.properties").read_text()
        files = {"catalog/dc.properties": remote.replace(":9080", f":{deaf.getsockname()[1]}")}
        result = run(binary, etc, files, env={"MYSQL_PASSWORD": "x", "POSTGRESQL_PASSWORD": "x"})
    catalogs = ["dc", "files", "hbase", "hive", "iceberg", "kafka", "memory", "mysql"]
    catalogs += ["postgresql", "s3", "system", "tpcds", "tpch", "vdm"]
    assert result.stdout.split() == ["Catalog", *catalogs], result.stderr
