"""`tributary demo`: what it shows, and that it leaves nothing behind."""

import os
import re
import signal
import subprocess
from decimal import Decimal

import duckdb
import pexpect
import psutil
import pytest

PROMPT = "tributary:files.shop> "


@pytest.fixture
def temp(tmp_path):
    folder = tmp_path / "temp é"
    folder.mkdir()
    return folder


@pytest.fixture
def environment(tmp_path, temp):
    return os.environ | {"HOME": str(tmp_path), "TMPDIR": str(temp), "TERM": "xterm"}


@pytest.fixture
def terminal(binary, environment):
    """The demo on a terminal, at the first prompt of its shell."""
    with pexpect.spawn(str(binary), ["demo"], env=environment, encoding="utf-8") as demo:
        demo.expect_exact(PROMPT, timeout=60)
        yield demo


def servers(temp):
    processes = psutil.process_iter(["cmdline"])
    return [p for p in processes if any(str(temp) in word for word in p.info["cmdline"] or [])]


def leftovers(temp):
    return servers(temp) + list(temp.iterdir())


def test_without_a_terminal_it_shows_both_workers_at_work_and_ends(binary, environment, temp):
    done = subprocess.run(
        [binary, "demo"], env=environment, input="", capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert "JOIN tpch.tiny.customer" in done.stderr
    scanned = dict(re.findall(r"^ (worker-\d) +\| +\d+ \| +(\d+)$", done.stdout, re.MULTILINE))
    assert scanned.keys() == {"worker-1", "worker-2"}
    assert all(int(rows) > 0 for rows in scanned.values())
    crossed = dict(
        re.findall(r"^ (with(?:out)?) the filter +\| +(\d+)$", done.stdout, re.MULTILINE)
    )
    assert 0 < 10 * int(crossed["with"]) < int(crossed["without"])
    answers = re.findall(r"^ damaged .*$", done.stdout, re.MULTILINE)
    assert len(answers) == 2 and answers[0] == answers[1]
    assert leftovers(temp) == []


def test_its_shell_queries_the_files_and_survives_ctrl_c(terminal, temp):
    assert len(servers(temp)) == 4
    terminal.send("SELECT sum(partkey) FROM tpch.sf1000.lineitem;\r")
    terminal.expect_exact("RUNNING")
    terminal.sendintr()
    terminal.expect_exact("USER_CANCELED")
    terminal.expect_exact(PROMPT)

    terminal.send("SELECT sum(amount) FROM sales;\r")
    terminal.expect(r"-\r\n (\d+\.\d\d)\r\n")
    files = [str(file) for file in temp.rglob("*.parquet")]
    assert duckdb.read_parquet(files).sum("amount").fetchone() == (Decimal(terminal.match[1]),)

    terminal.expect_exact(PROMPT)
    terminal.send("quit\r")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert leftovers(temp) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_it_starts_leaves_nothing(binary, environment, temp, stop):
    with subprocess.Popen([binary, "demo"], env=environment, stderr=subprocess.PIPE) as demo:
        assert b"Starting" in demo.stderr.readline()
        demo.send_signal(stop)
        assert demo.wait(timeout=30) == 1
    assert leftovers(temp) == []


def test_its_servers_end_even_if_it_is_killed(terminal, temp):
    running = servers(temp)
    assert len(running) == 4
    terminal.kill(signal.SIGKILL)
    # An orphan that nobody reaps stays a zombie, with no command line.
    for _ in range(100):
        psutil.wait_procs(running, timeout=0.4)
        if not servers(temp):
            break
    assert servers(temp) == []
