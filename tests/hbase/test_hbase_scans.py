"""Scans that a client holds half-way, while their region moves, splits or forgets them."""

import re
import subprocess
from pathlib import Path

import psutil
import pytest
from hbase_catalog import KEY

from bench import trino_server
from bench.hbase_client import Column
from raw_http import Http
from warehouse import eventually

# Far more than the buffers between a region and a client hold.
ROWS, WIDTH = 4000, 5000
# Several, so that a response may end in the middle of a row.
CELLS = ("v", "w", "x", "y", "z")


def key_of(number):
    return f"{number:05}"


def values_of(key):
    return [key.ljust(WIDTH, name) for name in CELLS]


def layout(names):
    return [KEY, *(Column("string", name) for name in names)]


def declared(names):
    return ", ".join(f"{name} varchar" for name in ("id", *names))


class Server:
    """A region server's process. HBase 2.2 has no metric for its scanners."""

    def __init__(self, port):
        listening = (it for it in psutil.net_connections() if it.status == psutil.CONN_LISTEN)
        self.process = psutil.Process(next(it.pid for it in listening if it.laddr.port == port))

    def open_scanners(self):
        command = [trino_server.JAVA.with_name("jcmd"), str(self.process.pid), "GC.class_histogram"]
        live = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "HRegionServer" in live
        counted = re.search(r"(\d+) +\d+ +\S+RSRpcServices\$RegionScannerHolder\b", live)
        return int(counted[1]) if counted else 0

    def expired_leases(self, stored):
        log = Path(self.process.cwd(), "server.log").read_text(errors="replace")
        return log.count(f"lease expired on region {stored},")


class HeldScan:
    """A query of a whole table whose client has fetched one page, and whose scan now waits."""

    def __init__(self, hbase, java, table):
        self.http, stored = Http(hbase.port), hbase.stored(table)
        before = java.reads(stored)
        self.page = self.http.first_with_rows(f"SELECT * FROM {hbase.full(table)}")
        self.rows_read = lambda: java.reads(stored) - before

    def assert_under_way(self):
        assert 0 < self.rows_read() < ROWS

    def assert_gives_each_row_once(self):
        keys = []
        while True:
            assert "error" not in self.page, self.page["error"]["message"]
            rows = self.page.get("data", [])
            assert [key for key, *values in rows if values != values_of(key)] == []
            keys += [key for key, *_ in rows]
            if "nextUri" not in self.page:
                break
            self.page = self.http.send("GET", self.page["nextUri"]).json
        assert sorted(keys) == [key_of(n) for n in range(ROWS)]

    def cancel(self):
        assert self.http.send("DELETE", self.page["nextUri"]).status == 204


def load(hbase, java, table):
    stored = hbase.stored(table)
    java.create(stored)
    for start in range(0, ROWS, 500):
        keys = map(key_of, range(start, start + 500))
        java.put(stored, layout(CELLS), [(key, *values_of(key)) for key in keys])
    java.call("flush", stored)
    hbase.rows(f"CREATE TABLE {table} ({declared(CELLS)})")
    return stored


@pytest.fixture(scope="module")
def wide(hbase, java):
    """A table of one region."""
    return load(hbase, java, "wide")


@pytest.fixture
def server(java, wide):
    [region] = java.regions(wide)
    return Server(region.port)


def test_a_region_moves_in_mid_scan(hbase, java, wide):
    [before] = java.regions(wide)
    scan = HeldScan(hbase, java, "wide")
    scan.assert_under_way()
    java.call("move", wide, key=b"0")
    scan.assert_gives_each_row_once()
    # The new server counts from nothing, so it gave the rest of the rows and not all of them.
    [after] = java.regions(wide)
    assert after.port != before.port and 1 < after.reads < ROWS


@pytest.mark.parametrize("split_at", [2, ROWS - 500], ids=["behind_it", "ahead_of_it"])
def test_a_region_splits_in_mid_scan(hbase, java, split_at):
    table = f"split_at_{split_at}"
    stored = load(hbase, java, table)
    scan = HeldScan(hbase, java, table)
    scan.assert_under_way()
    java.call("split", stored, key=key_of(split_at).encode())
    scan.assert_gives_each_row_once()
    first, second = java.regions(stored)
    assert (first.reads > 1) == (split_at > 2) and second.reads > 1
    assert first.reads + second.reads < ROWS


def test_a_lease_expires_in_mid_scan(hbase, java, wide, server):
    before = server.expired_leases(wide)
    scan = HeldScan(hbase, java, "wide")
    eventually(lambda: server.expired_leases(wide) > before)
    scan.assert_under_way()
    scan.assert_gives_each_row_once()


def test_cancelling_a_query_closes_its_scanner(hbase, java, wide, server):
    eventually(lambda: server.open_scanners() == 0)
    expired = server.expired_leases(wide)
    scan = HeldScan(hbase, java, "wide")
    assert server.open_scanners() > 0
    scan.cancel()
    eventually(lambda: server.open_scanners() == 0)
    assert server.expired_leases(wide) == expired
    scan.assert_under_way()


@pytest.mark.parametrize("where", ["true", "length(v) > 1"])
def test_a_limit_closes_its_scanner(hbase, java, wide, server, where):
    eventually(lambda: server.open_scanners() == 0)
    expired, reads = server.expired_leases(wide), java.reads(wide)
    assert len(hbase.rows(f"SELECT * FROM wide WHERE {where} LIMIT 3")) == 3
    eventually(lambda: server.open_scanners() == 0)
    assert server.expired_leases(wide) == expired
    assert java.reads(wide) - reads < ROWS


def test_gets_of_more_than_one_response_can_hold(hbase, wide):
    keys = tuple(key_of(n) for n in range(1, ROWS, 4))
    sql = f"SELECT id, length(v || w || x || y || z) FROM wide WHERE id IN {keys}"
    assert hbase.sorted(sql) == [(key, len(CELLS) * WIDTH) for key in keys]


def test_a_row_that_is_larger_than_a_response(hbase, java):
    stored, names = hbase.stored("tall"), [f"c{n}" for n in range(8)]
    java.create(stored)
    sizes = {"a": 1, "b": 3_000_000, "c": 1, "d": 2_000_000, "e": 1}
    rows = [(key, *(str(n) * size for n in range(len(names)))) for key, size in sizes.items()]
    java.put(stored, layout(names), rows)
    hbase.rows(f"CREATE TABLE tall ({declared(names)})")
    summaries = ", ".join(f"length({name}), substr({name}, -1)" for name in names)
    expected = [(key, *(it for v in cells for it in (len(v), v[-1]))) for key, *cells in rows]
    for where in ("true", f"id IN {tuple(sizes)}"):
        assert hbase.sorted(f"SELECT id, {summaries} FROM tall WHERE {where}") == expected
    assert hbase.value("SELECT count(*) FROM tall") == len(sizes)

    hbase.rows("CREATE TABLE copied AS SELECT * FROM tall")
    same = java.cells(hbase.stored("copied")) == java.cells(stored)
    assert same
