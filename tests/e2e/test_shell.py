"""`tributary sql`, with scripts and on a terminal, and the start and end of `tributary server`."""

import csv
import io
import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest

from bench.process import HOST, free_ports

ENDLESS = "SELECT orderkey, partkey FROM tpch.sf1000.lineitem"
SLOW = "SELECT sum(partkey) FROM tpch.sf1000.lineitem"


@pytest.fixture
def sql(binary):
    def run(*arguments, stdin=b""):
        done = subprocess.run(
            [binary, "sql", *arguments], input=stdin, capture_output=True, timeout=60
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.fixture
def shell(binary, tmp_path):
    @contextmanager
    def start(*arguments):
        environment = os.environ | {"HOME": str(tmp_path), "TERM": "xterm"}
        with pexpect.spawn(
            str(binary), ["sql", *arguments], env=environment, encoding="utf-8", timeout=30
        ) as terminal:
            try:
                terminal.expect("tributary[^ ]*> ")
                yield terminal
            finally:
                # pexpect fails if the process needs more than half a second to end.
                terminal.kill(signal.SIGKILL)
                terminal.wait()

    return start


def enter(terminal, keys, *expected):
    """Types, and waits for some output and then the next prompt."""
    terminal.send(keys)
    for text in expected:
        terminal.expect_exact(text)
    terminal.expect("tributary[^ ]*> ")


def errors_of(cluster, user):
    return cluster.query(f"SELECT error_code FROM system.runtime.queries WHERE \"user\" = '{user}'")


def test_a_table_is_aligned_by_display_width_with_numbers_to_the_right(sql):
    rows = "('日本語', 1.5), ('a\nb', NULL), ('\x1b[2J', 100.0)"
    assert sql("-e", f"SELECT * FROM (VALUES {rows}) t(name, n) ORDER BY n") == (
        0,
        " name      |     n\n"
        "-----------+-------\n"
        " 日本語    |   1.5\n"
        " \\u{1b}[2J | 100.0\n"
        " a         |  NULL\n"
        " b         |\n",
        "",
    )


def test_a_long_table_loses_no_row(sql):
    status, out, _ = sql("-e", "SELECT orderkey, partkey, suppkey, tax FROM tpch.tiny.lineitem")
    assert status == 0
    assert sum(line.split("|")[0].strip().isdigit() for line in out.splitlines()) == 60175


def test_csv_quotes_what_needs_it_and_tells_null_from_empty(sql):
    query = """SELECT 'a,"b"' AS "x,y", '' AS e, NULL AS n, 'c\nd' AS l, ARRAY[1, 2] AS a"""
    _, out, _ = sql("--format", "csv", "-e", query)
    assert list(csv.reader(io.StringIO(out))) == [
        ["x,y", "e", "n", "l", "a"],
        ['a,"b"', "", "", "c\nd", "[1,2]"],
    ]
    assert ',"",,' in out
    assert sql("--format", "csv", "-e", "SELECT 1 AS a WHERE false") == (0, "a\n", "")


def test_json_keeps_every_value_of_columns_with_one_name(sql):
    _, out, _ = sql("--format", "json", "-e", "SELECT 1 a, 'x' a, NULL a_2, 1.50 d, ARRAY[true] l")
    assert json.loads(out) == {"a": 1, "a_3": "x", "a_2": None, "d": "1.50", "l": [True]}


def test_a_script_is_split_at_semicolons_outside_quotes_and_comments(sql, tmp_path):
    script = (
        "\ufeff-- it's; a comment\r\nUSE tpch.tiny;;\r\n"
        "SELECT 'a;''b' AS \"c;\" /* ; ' */;\r\n"
        "SELECT count(*) AS n FROM nation -- no semicolon"
    ).encode()
    file = tmp_path / "script.sql"
    file.write_bytes(script)
    expected = (0, "c;\na;'b\nn\n25\n", "USE\n")
    assert sql("--format", "csv", stdin=script) == expected
    assert sql("--format", "csv", "-f", file) == expected
    assert sql("-e", "-- nothing;\n") == (0, "", "")


def test_a_script_stops_at_its_first_failure_and_shows_where(sql):
    script = "SELECT 1 AS a;\n\nSELECT '日本', totalprise FROM tpch.tiny.orders;\nSELECT 2"
    status, out, err = sql("--format", "csv", "-e", script)
    assert (status, out) == (1, "a\n1\n")
    headline, *rest = err.splitlines()
    assert headline.startswith("COLUMN_NOT_FOUND: line 3:14: ")
    assert rest == [
        "  SELECT '日本', totalprise FROM tpch.tiny.orders;",
        "                 ^^^^^^^^^^",
        "  Did you mean 'totalprice'?",
    ]


def test_a_write_reports_on_standard_error(sql):
    script = "CREATE TABLE t (x bigint); INSERT INTO t VALUES 1, 2"
    outcome = sql("--catalog", "memory", "--schema", "default", "-e", script)
    assert outcome == (0, "", "CREATE TABLE\nINSERT: 2 rows\n")


def test_options_set_the_session_on_a_server(sql, cluster):
    options = ["--server", cluster.coordinator.url, "--user", "zoë", "--format", "csv"]
    options += ["--catalog", "tpch", "--schema", "tiny", "--session", "query_max_run_time=7 h"]
    status, out, _ = sql(*options, "-e", "SELECT current_user, count(*) FROM region; SHOW SESSION")
    assert status == 0
    assert "zoë,5\n" in out
    assert "query_max_run_time,7 h," in out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--format", "xml"], "xml"),
        (["--session", "novalue"], "KEY=VALUE"),
        (["--schema", "tiny"], "--catalog"),
        (["-e", "SELECT 1", "-f", "a.sql"], "--file"),
        (["-f", "missing.sql"], "missing.sql"),
        (["--etc", "missing-folder"], "missing-folder"),
        (["--server", f"http://user:secret@{HOST}"], "--server"),
    ],
)
def test_wrong_usage_is_status_2(sql, arguments, named):
    status, out, err = sql(*arguments)
    assert (status, out) == (2, "")
    assert named in err
    assert "secret" not in err


def test_an_unreachable_server_is_named(sql):
    [port] = free_ports(1)
    status, _, err = sql("--server", f"{HOST}:{port}", "-e", "SELECT 1")
    assert status == 1
    assert f"{HOST}:{port}" in err


def test_a_busy_server_is_asked_again(sql):
    page = {"id": "q", "stats": {}, "columns": [{"name": "a", "type": "bigint"}], "data": [[1]]}
    statuses = [503, 429, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

    with HTTPServer((HOST, 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        outcome = sql("--server", f"{HOST}:{server.server_port}", "--format", "csv", "-e", "x")
        server.shutdown()
    assert outcome == (0, "a\n1\n", "")


@pytest.mark.parametrize(
    ("user", "stop", "outcome"),
    [
        ("closes", lambda process: process.stdout.close(), (0, b"")),
        (
            "interrupts",
            lambda process: process.send_signal(signal.SIGINT),
            (1, b"USER_CANCELED: Query was canceled\n"),
        ),
    ],
)
def test_a_reader_that_has_had_enough_cancels_the_query(binary, cluster, user, stop, outcome):
    command = [binary, "sql", "--server", cluster.coordinator.url, "--user", user, "-e", ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert b"orderkey" in process.stdout.readline()
            stop(process)
            assert (process.wait(timeout=30), process.stderr.read()) == outcome
        finally:
            process.kill()
    assert errors_of(cluster, user) == [("USER_CANCELED",)]


def test_the_shell_takes_several_lines_and_goes_on_after_an_error(shell):
    with shell() as terminal:
        enter(terminal, "help\r", "Ctrl-C")
        enter(terminal, "SELECT nope;\r", "COLUMN_NOT_FOUND", "^^^^")
        enter(terminal, "USE tpch.tiny;\r", "USE\r\n")
        assert terminal.after == "tributary:tpch.tiny> "
        enter(terminal, "SELECT count(*) * 101\rFROM nation;\r", "2525", "(1 row in ")
        terminal.send("quit\r")
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0


def test_history_outlives_the_shell(shell):
    with shell() as terminal:
        enter(terminal, "SELECT 1111 *\r3;\r", "3333")
    with shell() as terminal:
        enter(terminal, "\x1b[A\r", "3333")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)


def test_tab_completes_keywords_catalogs_schemas_tables_and_columns(shell):
    with shell() as terminal:
        # Tab waits two seconds for names, and the first statement of a process is the slowest.
        enter(terminal, "SHOW COLUMNS FROM tpcds.tiny.call_center;\r", "cc_zip")
        enter(terminal, "sele\t 1 FROM tpcd\t.tin\t.call_c\t c WHERE c.cc_zi\t = '';\r", "(0 rows")
        enter(terminal, "USE tpch.tiny;\r", "USE\r\n")
        enter(terminal, "SELECT name FROM regio\t WHERE regionk\t = 2;\r", "ASIA")


def test_ctrl_c_cancels_the_running_query_and_keeps_the_shell(shell, cluster):
    with shell("--server", cluster.coordinator.url, "--user", "impatient") as terminal:
        terminal.send(f"{SLOW};\r")
        terminal.expect(r"RUNNING [\d.]+s, scanned [\d.]+[KM] rows")
        enter(terminal, "\x03", "USER_CANCELED")
        assert errors_of(cluster, "impatient") == [("USER_CANCELED",)]
        enter(terminal, "SELECT 'dropped\x03", "\r\n")
        enter(terminal, "SELECT 1111 * 3;\r", "3333")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_server_stops_cleanly_on_a_signal(start_cluster, stop):
    process = start_cluster(catalogs={}).coordinator.process
    process.send_signal(stop)
    assert process.wait(timeout=30) == 0


def test_a_server_with_a_wrong_config_is_status_2(binary, tmp_path):
    (tmp_path / "config.properties").write_text("http-server.http.prot=0\n")
    command = [binary, "server", "--etc", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert done.returncode == 2
    assert "config.properties" in done.stderr
    assert "http-server.http.port" in done.stderr
