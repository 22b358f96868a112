"""Each kind of proposal, from its detection to its rollback."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from trino.exceptions import TrinoQueryError

import iceberg_catalog
from access_rules import ALL, DENIED, guarded
from bench.cluster import COORDINATOR
from bench.process import HOST
from lake_catalog import numbers
from view_cases import CUSTOMERS, OC, orders
from warehouse import Twins, User, eventually

ADVISOR = "tributary-advisor"
RULES = {
    "tables": [
        {"catalog": "system", "privileges": ["SELECT"]},
        {"user": "nobody", "privileges": []},
        {"user": "reader|peer", "privileges": ["SELECT"]},
        {"user": "fay", "table": "orders|t", "privileges": ALL, "filter": "id < 5"},
        {"privileges": ALL},
    ],
    "queries": [{"user": "peer", "allow": ["execute"]}, {"allow": ["execute", "view"]}],
}
REPORT = f"""
    SELECT region, count(*), sum(amount) FROM {OC}
    WHERE kind = 'é' AND o.id > 0 AND day = {{}} GROUP BY 1"""


class Webhook(ThreadingHTTPServer):
    """Keeps each notice with the status that it answered."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = self.server.status
            self.server.notices.append((notice, status))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__((HOST, 0), self.Handler)
        self.status, self.notices = 204, []
        self.url = f"http://{HOST}:{self.server_port}/notices"

    def about(self, proposal):
        key = (proposal.id, proposal["target"])
        return [it for it in self.notices if (it[0]["id"], it[0]["target"]) == key]


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def serve(binary, folder, **keys):
    ice = iceberg_catalog.keys(folder) | {"iceberg.jdbc-catalog.catalog-name": "ice"}
    catalogs = {"ice": ice, "gzip": ice | {"iceberg.compression-codec": "GZIP"}}
    keys = {"interval": "0s", "refresh_interval": "200ms"} | keys
    config = {f"advisor.{name.replace('_', '-')}": value for name, value in keys.items()}
    with guarded(binary, folder / "node", catalogs, RULES, config=config) as cluster:
        yield User(cluster.coordinator.port)


@pytest.fixture(scope="module")
def server(binary, webhook, tmp_path_factory):
    folder = tmp_path_factory.mktemp("advisor")
    with serve(binary, folder, webhook_url=webhook.url, waiting_time="1s") as admin:
        yield admin


@pytest.fixture
def lake(server):
    return Twins(server.in_new_schema())


class Proposal:
    def __init__(self, user, number):
        self.user, self.id = user, number

    def __getitem__(self, column):
        return self.user.value(
            f'SELECT "{column}" FROM system.history.proposals WHERE id = {self.id}'
        )

    def call(self, procedure, more="", by="admin"):
        self.user.but(user=by).rows(f"CALL system.history.{procedure}({self.id}{more})")

    def refuses(self, procedure, by="admin"):
        with pytest.raises(TrinoQueryError) as raised:
            self.call(procedure, by=by)
        assert raised.value.error_type == "USER_ERROR"
        return raised.value.error_name

    def settles(self, state="APPLIED"):
        eventually(lambda: self["state"] not in ("PROPOSED", "APPROVED", "WAITING", "APPLYING"))
        assert self["state"] == state, self["outcome"]


def advised(user, kind):
    """The proposals of a kind in the user's schema, once all earlier statements count."""
    user.recorded("SELECT 1")
    user.rows("CALL system.history.advise()")
    ids = user.rows(
        "SELECT id FROM system.history.proposals "
        f"WHERE kind = '{kind}' AND target LIKE '%.{user.schema}.%' ORDER BY 1"
    )
    return [Proposal(user, number) for (number,) in ids]


def apply(proposal, webhook):
    """Approves it, and sees that the notice and the waiting time come first."""
    assert (proposal["state"], webhook.about(proposal)) == ("PROPOSED", [])
    assert proposal["standard"] and proposal["evidence"] and proposal["statement"]
    assert proposal["rollback"] == f"CALL system.history.roll_back({proposal.id})"
    began = time.time()
    proposal.call("approve", by="boss")
    proposal.settles()
    [(notice, _)] = webhook.about(proposal)
    assert [notice[it] for it in ("kind", "owner")] == [proposal["kind"], proposal["owner"]]
    assert notice["approver"] == proposal["approver"] == "boss" and proposal["outcome"]
    due = proposal["apply_after"].timestamp()
    assert due >= began + 0.99

    def statements():
        recent = proposal.user.get("/v1/history").json
        own = [it for it in recent if it["source"] == ADVISOR and it["user"] == "boss"]
        return [it["created"] / 1000 for it in own if it["created"] / 1000 >= began]

    assert min(eventually(statements)) >= due - 0.002


def roll_back(proposal):
    proposal.call("roll_back")
    assert proposal["state"] == "ROLLED_BACK"
    proposal.refuses("roll_back")
    assert [it.id for it in advised(proposal.user, proposal["kind"])] == [proposal.id]


def with_orders(lake):
    lake.both(f"CREATE TABLE orders AS {orders(2000)}", f"CREATE TABLE customers AS {CUSTOMERS}")


def scatter(lake, files=10):
    """Makes the table `t` of small files, and reads it."""
    lake.both(f"CREATE TABLE t AS SELECT id FROM {numbers(5)}")
    lake.both(*(f"INSERT INTO t VALUES ({100 + n})" for n in range(files - 1)))
    lake.check("TABLE t")


def files(user, table="t"):
    paths = user.rows(f'SELECT file_path FROM "{table}$files" ORDER BY 1')
    return [Path(path.removeprefix("file://")) for (path,) in paths]


def test_a_view(lake, webhook):
    admin = lake.user
    with_orders(lake)
    for day in (1, 2):
        lake.check(REPORT.format(day))
    assert advised(admin, "view") == []
    lake.check(REPORT.format(3))
    [proposal] = advised(admin, "view")
    assert [it.id for it in advised(admin, "view")] == [proposal.id]
    assert proposal["saving_ms"] > 0 and len(admin.rows("SHOW TABLES")) == 2
    apply(proposal, webhook)
    view, unseen = proposal["target"].split(".")[-1], REPORT.format(4)
    assert admin.scans(unseen) == [view] and view not in admin.scans(unseen.replace("> 0", "> 1"))
    lake.check(unseen)
    # Every run chose the same kind, but there are only two.
    other_kind = unseen.replace("é", "")
    assert admin.scans(other_kind) == [view]
    lake.check(other_kind)
    reads = f"SELECT reads FROM system.history.tables WHERE name = '{proposal['target']}'"
    eventually(lambda: admin.rows(reads) == [(2,)])
    lake.both(f"INSERT INTO orders {orders(50, 3000)}")
    lake.check(unseen)
    eventually(lambda: admin.scans(unseen) == [view])
    lake.check(unseen)
    roll_back(proposal)
    assert admin.outcome("SHOW TABLES") == [("customers",), ("orders",)]
    lake.check(unseen)


def test_a_view_that_fails_leaves_nothing_behind_and_can_be_approved_again(lake):
    with_orders(lake)
    for _ in range(3):
        lake.check("SELECT kind, sum(12 / day) FROM orders GROUP BY 1")
    [proposal] = advised(lake.user, "view")
    lake.both("INSERT INTO orders (day) VALUES (0)")
    proposal.call("approve", ", immediately => true")
    proposal.settles("FAILED")
    assert "zero" in proposal["outcome"] and len(lake.user.rows("SHOW TABLES")) == 2
    lake.both("DELETE FROM orders WHERE day = 0")
    proposal.call("approve", ", immediately => true")
    proposal.settles()
    proposal.call("roll_back")


def test_an_index(lake, webhook):
    admin = lake.user
    rows = f"SELECT id * 7919 % 2003 AS account, id % 9 AS part FROM {numbers(2000)}"
    admin.rows(f"CREATE TABLE t WITH (partitioning = ARRAY['part']) AS {rows}")
    lake.duckdb.execute(f"CREATE TABLE t AS {rows}")
    for account in (1000, 1001, 1002):
        lake.check(f"SELECT count(*), max(part) FROM t WHERE account > {account}")
    assert advised(admin, "index") == []
    lookup = "SELECT part FROM t WHERE account = {}"
    for account in (1000, 1001, 1002):
        lake.check(lookup.format(account))
    [proposal] = advised(admin, "index")
    assert "account" in proposal["statement"] and admin.rows("SHOW INDEX") == []
    apply(proposal, webhook)
    assert "Indexes:" in admin.value(f"EXPLAIN ANALYZE {lookup.format(999)}")
    lake.check(lookup.format(999))
    roll_back(proposal)
    assert admin.rows("SHOW INDEX") == []


def test_a_compaction(lake, webhook):
    admin = lake.user
    scatter(lake, 9)
    assert advised(admin, "compaction") == []
    admin.but(user="etl").rows("INSERT INTO t VALUES (-1)")
    lake.duckdb.execute("INSERT INTO t VALUES (-1)")
    [proposal], before = advised(admin, "compaction"), files(admin)
    assert (proposal["target"], proposal["owner"], len(before)) == (admin.full("t"), "etl", 10)
    apply(proposal, webhook)
    assert len(files(admin)) == 1
    lake.check("TABLE t")
    roll_back(proposal)
    assert files(admin) == before
    lake.check("TABLE t")


def test_a_rollback_loses_no_later_write(lake):
    scatter(lake)
    [proposal] = advised(lake.user, "compaction")
    proposal.refuses("roll_back")
    lake.both("INSERT INTO t VALUES (-1)")
    proposal.call("approve", ", true")
    proposal.settles()
    proposal.refuses("reject")
    lake.both("INSERT INTO t VALUES (-2)")
    with pytest.raises(TrinoQueryError):
        proposal.call("roll_back")
    assert proposal["state"] == "APPLIED"
    lake.check("TABLE t")


def test_a_recompression(lake, webhook):
    def codecs():
        return {pq.read_metadata(it).row_group(0).column(0).compression for it in files(lake.user)}

    lake.user.but(name="gzip").rows(f"CREATE TABLE t AS {orders(500)}")
    lake.duckdb.execute(f"CREATE TABLE t AS {orders(500)}")
    assert advised(lake.user, "recompression") == []
    lake.check("TABLE t")
    [proposal] = advised(lake.user, "recompression")
    assert codecs() == {"GZIP"}
    apply(proposal, webhook)
    assert codecs() == {"ZSTD"}
    lake.check("TABLE t")
    roll_back(proposal)
    assert codecs() == {"GZIP"}
    lake.check("TABLE t")


def unused(user, count):
    """By the table's own name."""
    eventually(lambda: len(advised(user, "drop")) == count)
    return {it["target"].split(".")[-1]: it for it in advised(user, "drop")}


def test_drops(binary, webhook, tmp_path):
    keys = {"webhook_url": webhook.url, "waiting_time": "1s", "unused_after": "1s"}
    with serve(binary, tmp_path, **keys) as server:
        lake = Twins(admin := server.in_new_schema())
        lake.both(*(f"CREATE TABLE {name} AS {CUSTOMERS}" for name in ("t", "source")))
        query = "SELECT tier, count(*) AS n FROM source GROUP BY 1"
        admin.script(f"CREATE MATERIALIZED VIEW v AS {query};\nREFRESH MATERIALIZED VIEW v")
        proposals = unused(admin, 2)
        assert set(proposals) == {"t", "v"}, "the view needs its source"

        apply(proposals["t"], webhook)
        renamed = f"t$unused_{proposals['t'].id}"
        admin.assert_fails("TABLE t", "TABLE_NOT_FOUND")
        lake.check(f'TABLE "{renamed}"', "TABLE t")
        assert admin.but(user="fay").outcome(f'TABLE "{renamed}"') == DENIED
        proposals["t"].call("roll_back")
        lake.check("TABLE t")

        apply(proposals["v"], webhook)
        assert admin.outcome("SHOW TABLES") == [("source",), ("t",)]
        proposals["v"].call("roll_back")
        assert admin.scans(query) == ["v"]
        lake.check("TABLE v", query)
        assert proposals["t"]["state"] == proposals["v"]["state"] == "ROLLED_BACK"


def test_a_table_that_is_used_again_stays_and_another_goes_for_good(binary, tmp_path):
    with serve(binary, tmp_path, unused_after="100ms") as server:
        admin = server.in_new_schema()
        admin.script("CREATE TABLE used AS SELECT 1 AS x;\nCREATE TABLE t AS SELECT 2 AS x")
        [file], proposals = files(admin), unused(admin, 2)
    # Its records grow two hours older, so that no stall can make a table unused again.
    for segment in (tmp_path / "node" / COORDINATOR / "var" / "history").glob("*.jsonl"):
        records = map(json.loads, segment.read_bytes().splitlines())
        older = (it | {"created": it["created"] - 7_200_000} for it in records)
        segment.write_text("".join(f"{json.dumps(it)}\n" for it in older))
    with serve(binary, tmp_path, unused_after="1h") as server:
        admin.port = server.port
        assert [it["state"] for it in advised(admin, "drop")] == ["PROPOSED"] * 2
        admin.recorded("TABLE used")
        proposals["used"].call("approve")
        proposals["used"].settles("FAILED")
        assert proposals["used"]["outcome"] == "It is no longer known to be unused"
    with serve(binary, tmp_path, unused_after="100ms", keep_dropped="1s") as server:
        admin.port = server.port
        proposals["t"].call("approve")
        # It is final just before its table is dropped.
        eventually(lambda: advised(admin, "drop") and "for good" in str(proposals["t"]["outcome"]))
        assert proposals["t"]["state"] == "FINAL"
        assert admin.rows("SHOW TABLES") == [("used",)] and not file.exists()
        proposals["t"].refuses("roll_back")


def test_a_proposal_waits_a_day_over_a_restart_and_can_be_rejected(binary, webhook, tmp_path):
    with serve(binary, tmp_path, webhook_url=webhook.url) as server:
        lake = Twins(admin := server.in_new_schema())
        scatter(lake)
        [proposal] = advised(admin, "compaction")
        proposal.call("approve")
        eventually(lambda: proposal["state"] == "WAITING")
        assert proposal["apply_after"].timestamp() - time.time() == pytest.approx(86_400, abs=100)
    with serve(binary, tmp_path, webhook_url=webhook.url) as server:
        admin.port = server.port
        assert [it["state"] for it in advised(admin, "compaction")] == ["WAITING"]
        proposal.call("reject")
        lake.check("TABLE t")
        assert [it["state"] for it in advised(admin, "compaction")] == ["REJECTED"]
        assert len(files(admin)) == 10 and len(webhook.about(proposal)) == 1
        Proposal(admin, 999).refuses("approve")


def test_nothing_is_applied_until_the_notice_is_delivered(lake, webhook, monkeypatch):
    scatter(lake)
    [proposal] = advised(lake.user, "compaction")
    monkeypatch.setattr(webhook, "status", 500)
    proposal.call("approve", ", immediately => true")
    eventually(lambda: webhook.about(proposal))
    assert (proposal["state"], len(files(lake.user))) == ("APPROVED", 10)
    monkeypatch.undo()
    eventually(lambda: webhook.about(proposal)[-1][1] == 204)
    proposal.settles()
    assert len(files(lake.user)) == 1


def test_only_the_kinds_that_are_named_apply_by_themselves(binary, tmp_path):
    with serve(binary, tmp_path, interval="300ms", auto_apply="index, compaction") as server:
        lake = Twins(admin := server.in_new_schema())
        with_orders(lake)
        for day in (1, 2, 3):
            lake.check(REPORT.format(day))
        scatter(lake)
        listed = "SELECT kind, state, approver FROM system.history.proposals"
        expected = [("compaction", "APPLIED", ADVISOR), ("view", "PROPOSED", None)]
        eventually(lambda: admin.outcome(listed) == expected)
        assert len(files(admin)) == 1 and len(admin.rows("SHOW TABLES")) == 3
        lake.check("TABLE t")


def test_who_sees_and_who_decides(lake):
    with_orders(lake)
    for day in (1, 2, 3):
        lake.check(REPORT.format(day))
    [proposal] = advised(lake.user, "view")
    for name, sees in [("reader", True), ("nobody", False), ("fay", False), ("peer", False)]:
        user = lake.user.but(user=name)
        assert ((proposal.id,) in user.rows("SELECT id FROM system.history.proposals")) == sees
        assert (proposal.id in [it["id"] for it in user.get("/v1/proposals").json]) == sees
        errors = {proposal.refuses(procedure, by=name) for procedure in ("approve", "reject")}
        assert errors == {DENIED} or not sees, name
    assert proposal["state"] == "PROPOSED"
    proposal.call("approve", ", true")
    proposal.settles()
    assert proposal.refuses("roll_back", by="reader") == DENIED
    assert proposal["state"] == "APPLIED"
    assert lake.user.but(user="fay").rows(REPORT.format(2)) == lake.answer(
        REPORT.format("2 AND o.id < 5")
    )
    proposal.call("roll_back")
