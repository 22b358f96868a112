"""The web console in Chromium, and a cluster that has something to show on each of its pages."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from bench import brokers
from bench.cluster import Cluster
from bench.process import HOST
from database_source import wait_until
from raw_http import Http

REPO = Path(__file__).parents[2]
PATIENCE = 60
ENDLESS = "SELECT sum(custkey) FROM tpch.sf10000.orders"
# With no space and no dot, it can also be a name in a file system and in a header.
MARKUP = "<img/src=x/onerror=alert(1)><u>é"

# Chromium is to call nothing but the page's server.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
]

TPCH = {"connector.name": "tpch"}
REPORT = """SELECT c.mktsegment, count(*), sum(o.totalprice)
    FROM lake.ods.orders o JOIN lake.ods.customer c ON o.custkey = c.custkey
    WHERE o.orderstatus = '{}' GROUP BY 1"""
WAREHOUSE = [
    *(f"CREATE SCHEMA lake.{layer}" for layer in ("ods", "dwd", "ads")),
    """CREATE TABLE lake.ods.orders WITH (partitioning = ARRAY['year(orderdate)'])
    AS SELECT orderkey, custkey, orderstatus, orderdate,
    CAST(totalprice AS decimal(12, 2)) AS totalprice FROM tpch.tiny.orders""",
    "CREATE TABLE lake.ods.customer AS SELECT custkey, name, mktsegment FROM tpch.tiny.customer",
    """CREATE TABLE lake.dwd.sales AS SELECT c.mktsegment AS segment, o.totalprice AS price
    FROM lake.ods.orders o JOIN lake.ods.customer c ON o.custkey = c.custkey""",
    """CREATE TABLE lake.ads.revenue AS
    SELECT segment, sum(price) AS total FROM lake.dwd.sales GROUP BY 1""",
    "CREATE INDEX by_key USING bloom ON lake.ods.orders (orderkey)",
    "CREATE JOB feed AS INSERT INTO lake.dwd.clicks SELECT _message FROM kafka.default.clicks",
    "CREATE JOB tidy AS MAINTAIN lake.dwd.sales",
    *(REPORT.format(status) for status in "FOP"),
]


@contextmanager
def busy_cluster(binary, folder):
    """Has two workers, lineage, an index, jobs, a proposal, and two links, one of them down."""
    with (
        Cluster(binary, folder / "east", {"tpch": TPCH}) as east,
        brokers.mock() as broker,
        socket.socket() as deaf,
    ):
        deaf.bind((HOST, 0))
        down = f"http://{HOST}:{deaf.getsockname()[1]}"
        broker.create("clicks")
        broker.send("clicks", [{"value": page, "partition": 0} for page in "abc"])
        catalogs = {
            "kafka": {**broker.catalog(folder), "kafka.table-names": "clicks"},
            "east": {"connector.name": "dc", "connection-url": east.coordinator.url},
            "west": {"connector.name": "dc", "connection-url": down},
            "lake": {"connector.name": "iceberg"},
            "memory": {"connector.name": "memory"},
            "tpch": TPCH,
        }
        with Cluster(binary, folder / "near", catalogs, workers=2) as cluster:
            for sql in WAREHOUSE:
                cluster.query(sql)

            def has_proposals():
                cluster.query("CALL system.history.advise()")
                return Http(cluster.coordinator.port).send("GET", "/v1/proposals").json

            wait_until(has_proposals, PATIENCE)
            yield cluster


@contextmanager
def chromium():
    finder = REPO / "tests" / "console" / "find-chromium"
    path = subprocess.run([finder], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    expect.set_options(timeout=PATIENCE * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):
        yield browser


class Console:
    """A tab, which notes its requests and whatever no page may do."""

    def __init__(self, browser, url, **options):
        self.url, self.requests, self.faults = url, [], []
        usual = {"viewport": {"width": 1024, "height": 768}, "reduced_motion": "reduce"}
        self.context = browser.new_context(**usual | options)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.context.on("request", lambda request: self.requests.append(request))
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("dialog", lambda it: (self.faults.append(it.message), it.dismiss()))
        self.page.on("console", self._note_breach)
        self.editor = self.page.get_by_role("textbox", name="SQL")
        self.results = self.region("Results")

    def _note_breach(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def close(self):
        self.context.close()
        assert self.faults == []
        own = (f"{self.url}/", f"blob:{self.url}/")
        assert [it.url for it in self.requests if not it.url.startswith(own)] == []

    def open(self, page="editor"):
        self.page.goto(f"{self.url}/ui/#/{page}")
        return self

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def write(self, sql):
        """Leaves the cursor at the `|`, or else at the end."""
        before, _, after = sql.partition("|")
        self.editor.fill(before + after)
        self.editor.evaluate("(it, at) => it.setSelectionRange(at.length, at.length)", before)

    def run(self, sql=None):
        """Runs from the keyboard, and gives the rows that are shown."""
        if sql is not None:
            self.write(sql)
        self.editor.press("Control+Enter")
        expect(self.button("Run")).to_be_enabled()
        cells = "rows => rows.map(row => [...row.cells].slice(1).map(it => it.textContent))"
        return self.results.locator("tbody tr").evaluate_all(cells)

    def selected(self):
        return self.editor.evaluate("it => it.value.slice(it.selectionStart, it.selectionEnd)")

    def download(self):
        with self.page.expect_download() as download:
            self.button("Download CSV").click()
        return download.value.path().read_bytes().decode()

    def open_details(self):
        self.results.get_by_role("link", name="Stages and timeline").click()

    def unfold(self, *names):
        """Opens these levels of the catalog tree, and gives the last."""
        level = self.page.get_by_role("complementary", name="Catalogs")
        for name in names:
            title = self.page.locator(":scope > summary").get_by_text(name, exact=True)
            level = level.locator("details").filter(has=title).first
            level.locator("summary").first.click()
        return level

    def fits(self):
        """Whether nothing is wider than its room, but for graphs and results."""
        parts = self.page.locator("html, main, .desk, .scrolls")
        return parts.evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")
