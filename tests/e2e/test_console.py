"""The web console in Chromium. Every test also fails on a script error or a foreign request."""

import csv
import io
import re
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

import credentials
from bench.group import Group
from console import ENDLESS, MARKUP, PATIENCE, REPORT, TPCH, Console, busy_cluster, chromium
from database_source import wait_until
from raw_http import Http
from secured import Nodes

PAGES = ["editor", "queries", "cluster", "lineage", "proposals"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def busy(binary, tmp_path_factory):
    with busy_cluster(binary, tmp_path_factory.mktemp("console")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def secured(binary, tmp_path_factory):
    with Nodes(binary, tmp_path_factory) as nodes:
        yield nodes.start()


@pytest.fixture
def visit(browser):
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(closing(Console(browser, url, **options)))


@pytest.fixture
def console(visit, busy):
    return visit(busy.coordinator.url).open()


@pytest.fixture
def sign_in(visit, secured):
    def as_user(user, password=None):
        given = {"username": user, "password": password or credentials.PASSWORDS[user]}
        # The node's certificate is signed by the tests' own authority.
        return visit(secured.url, http_credentials=given, ignore_https_errors=True)

    return as_user


def test_the_keyboard_runs_the_selection_or_the_statement_at_the_cursor(console):
    expect(console.results).to_contain_text("No results yet")
    assert console.run("SELECT 1;\nSELECT ';' -- ;\n|, 2;\nSELECT 3") == [[";", "2"]]
    assert console.run("SELECT 1; -- one|\nSELECT 2") == [["1"]]
    assert console.run("SELECT 1;\n|SELECT 2") == [["2"]]
    console.write("SELECT 4| + 5")
    console.editor.press("Shift+Home")
    assert console.run() == [["4"]]
    console.write("USE tpch.tiny; SELECT count(*) FROM region;")
    console.editor.press("Control+a")
    assert console.run() == [["5"]]
    expect(console.page.locator(".code .sql-keyword")).to_have_text(["USE", "SELECT", "FROM"])
    posts = [it for it in console.requests if it.method == "POST"]
    assert {it.headers["x-trino-source"] for it in posts} == {"tributary-console"}


def test_the_colours_follow_each_edit(console):
    console.write("SELECT 1\n|\nFROM t\n\n\nWHERE x")
    for key in ["Enter", "'", "Delete", "Backspace", "Backspace", "Control+z", "Control+a", "x"]:
        console.editor.press(key)
        text = console.editor.input_value()
        assert console.page.locator(".code pre").text_content() == f"{text} "
        assert (console.page.locator(".code .sql-string").count() > 0) == ("'" in text)


def test_an_error_points_at_its_place_and_stops_a_script(console):
    console.write("SELECT 1;\nSELECT '😀', nothing FROM tpch.tiny.region;\nSELECT 3")
    console.editor.press("Control+a")
    assert console.run() == []
    expect(console.results.get_by_role("alert")).to_contain_text("COLUMN_NOT_FOUND")
    expect(console.page.locator(".code .marked")).to_have_text("nothing")
    console.button("Go to line 2, column 13").click()
    assert console.selected() == "nothing"


def test_each_kind_of_outcome_is_shown(console):
    console.run("SELECT 1 AS n WHERE false")
    expect(console.results).to_contain_text("No rows")
    console.run("CREATE TABLE memory.default.pair AS SELECT * FROM (VALUES 1, 2) t (n)")
    expect(console.results).to_contain_text(re.compile("CREATE TABLE.*2 rows"))
    console.run("EXPLAIN SELECT count(*) FROM tpch.tiny.region")
    expect(console.results.locator("pre")).to_contain_text("tpch.tiny.region")
    console.run("SELECT name FROM tpch.tiny.region WHERE name = NULL")
    expect(console.results.locator(".notices")).to_contain_text("NULL")


def test_the_session_is_followed_and_outlasts_a_reload(console):
    console.run("USE tpch.tiny")
    console.run("SET SESSION enable_dynamic_filtering = false")
    console.run("PREPARE named FROM SELECT name, 'é, a+b&c=%' FROM region WHERE regionkey = ?")
    console.page.reload()
    expect(console.editor).to_have_value(re.compile("PREPARE named"))
    chips = console.page.get_by_role("list", name="Session").get_by_role("listitem")
    expect(chips).to_contain_text(["tpch.tiny", "enable_dynamic_filtering false", "named"])
    assert console.run("EXECUTE named USING 2") == [["ASIA", "é, a+b&c=%"]]
    assert console.run("SHOW SESSION LIKE 'enable_dynamic_filtering'")[0][1] == "false"
    console.run("RESET SESSION enable_dynamic_filtering")
    console.run("DEALLOCATE PREPARE named")
    console.run("START TRANSACTION")
    expect(chips).to_contain_text(["tpch.tiny", "transaction"])
    console.run("COMMIT")
    console.button("Clear schema tpch.tiny").click()
    expect(chips).to_have_count(0)


def test_a_statement_can_be_cancelled(console, busy):
    console.write(ENDLESS)
    console.button("Run").click()
    expect(console.results.get_by_role("status")).to_contain_text("Running")
    console.button("Cancel").click()
    expect(console.results).to_contain_text("The statement was cancelled")
    wait_until(lambda: not running(busy, ENDLESS), PATIENCE)


def running(cluster, sql):
    queries = Http(cluster.coordinator.port).send("GET", "/v1/query?state=RUNNING").json
    return [it["queryId"] for it in queries if it["query"] == sql]


def test_only_so_many_rows_are_kept(console, busy):
    sql = "SELECT orderkey FROM tpch.sf10000.orders"
    drawn = len(console.run(sql))
    expect(console.results).to_contain_text("only the first 10,000 rows")
    assert drawn < 10_000 == console.download().count("\r\n") - 1
    console.results.locator(".grid").evaluate("it => it.scrollTo(0, it.scrollHeight)")
    expect(console.results.locator("tbody tr")).to_have_count(2 * drawn)
    wait_until(lambda: not running(busy, sql), PATIENCE)


def test_large_integers_keep_every_digit(console):
    big = ["9007199254740993", "-9223372036854775807", "[9007199254740995, null]"]
    sql = f"SELECT {big[0]}, {big[1]}, ARRAY{big[2]}, 12345678901234567890.10, 1e300"
    expected = [*big, "12345678901234567890.10", "1e+300"]
    assert console.run(sql) == [expected]
    assert list(csv.reader(io.StringIO(console.download())))[1] == expected


def test_a_download_has_no_live_formula(console):
    console.run("""
        SELECT * FROM (VALUES
          ('=1+1', -1, -1.50), ('+1', 2, NULL), ('-1', NULL, 0), ('@SUM(A1)', 0, 0),
          (U&'\\0009x', 0, 0), (U&'\\000Dx', 0, 0), (' =1', 0, 0),
          (U&'a,"é";=1\\000Ab', 0, 0), ('', 0, 0), (NULL, 0, 0)
        ) t ("=name", "-n", price)""")
    assert console.download().split("\r\n") == [
        '"\'=name","\'-n","price"',
        '"\'=1+1",-1,-1.50',
        '"\'+1",2,',
        '"\'-1",,0.00',
        '"\'@SUM(A1)",0,0.00',
        '"\'\tx",0,0.00',
        '"\'\rx",0,0.00',
        '"\' =1",0,0.00',
        '"a,""é"";=1\nb",0,0.00',
        '"",0,0.00',
        ",0,0.00",
        "",
    ]
    console.run("SELECT -infinity() AS a, -2.5e-9 AS b, INTERVAL '-1' YEAR AS c")
    assert console.download().split("\r\n")[1] == '"\'-Infinity",-2.5e-9,"\'-1-0"'


def test_a_result_can_be_charted(console):
    console.run("SELECT * FROM (VALUES ('a', 1, 10), ('b', 2, -20), ('c', 4, NULL)) t (k, m, n)")
    console.button("Chart").click()
    bars = console.results.locator("rect")
    expect(bars).to_have_text(["a: 10", "b: -20"])
    up, down = (bar.bounding_box() for bar in bars.all())
    assert down["height"] == pytest.approx(2 * up["height"], abs=1)
    assert down["y"] == pytest.approx(up["y"] + up["height"], abs=1)
    console.results.get_by_role("combobox", name="Values").select_option("m")
    console.results.get_by_role("combobox", name="Kind").select_option("Line")
    expect(console.results.locator("circle")).to_have_text(["a: 1", "b: 2", "c: 4"])
    console.run("SELECT 'text'")
    console.button("Chart").click()
    expect(console.results).to_contain_text("Nothing to chart")


def test_the_tree_shows_catalogs_down_to_columns_and_follows_changes(console):
    table = console.unfold("east.tpch", "tiny", "region")
    console.write("SELECT | FROM ")
    table.get_by_role("button", name="regionkey bigint").click()
    console.editor.press("End")
    table.locator("summary").hover()
    console.button('Insert "east.tpch".tiny.region').click()
    expect(console.editor).to_have_value('SELECT regionkey FROM "east.tpch".tiny.region')
    assert len(console.run()) == 5
    schema = console.unfold("memory", "default")
    console.run("CREATE TABLE memory.default.fresh (n bigint)")
    expect(schema).to_contain_text("fresh")


def test_names_keywords_and_functions_are_completed(console):
    options = console.page.get_by_role("listbox", name="Completions").get_by_role("option")

    def complete(sql, typed, first):
        console.write(sql)
        console.editor.press_sequentially(typed)
        expect(options.first.locator(".name")).to_have_text(first)
        console.editor.press("Tab")
        return console.editor.input_value()

    assert complete("", "sel", "SELECT") == "SELECT"
    assert complete("SELECT ", "regexp_li", "regexp_like") == "SELECT regexp_like"
    assert complete("SELECT * FROM ", "tp", "tpch") == "SELECT * FROM tpch"
    assert complete("TABLE east.tpch.tiny.", "na", "nation") == "TABLE east.tpch.tiny.nation"
    joined = "SELECT {} FROM tpch.tiny.region r, lake.ods.orders AS o"
    assert complete(joined.format("o|"), ".", "orderkey") == joined.format("o.orderkey")
    console.run("USE lake.ods")
    assert complete("SELECT | FROM customer", "mk", "mktsegment").startswith("SELECT mktsegment ")

    console.write("TABLE ")
    console.editor.press("Control+Space")
    expect(options).to_contain_text(["customer", "orders"])
    console.editor.press("ArrowDown")
    console.editor.press("Enter")
    expect(console.editor).to_have_value("TABLE orders")
    console.editor.press("Control+Space")
    console.editor.press("Escape")
    expect(options).to_have_count(0)
    console.write("SELECT 1 AS ")
    console.editor.press("t")
    expect(options.first).to_be_visible()
    console.editor.press("Enter")
    expect(console.editor).to_have_value("SELECT 1 AS t\n")


def test_findings_come_as_one_types(console):
    precheck = console.region("Pre-check")
    console.write("SELECT custkey\nFROM lake.ods.customer WHERE ")
    expect(precheck).to_contain_text("syntax-error")
    console.editor.press_sequentially("name = NULL ")
    expect(precheck).to_contain_text("1 warning")
    precheck.get_by_role("button", name="null-comparison").click()
    assert console.selected() == "name = NULL"
    expect(console.page.locator(".code .marked.warn").first).to_have_text("name")
    console.write("SELECT custkey FROM lake.ods.customer")
    expect(precheck).to_contain_text("No findings")
    expect(precheck).to_contain_text("Would scan about 1.5K rows")


def test_a_query_shows_its_stages_what_was_removed_and_its_timeline(console):
    sql = REPORT.format("F").replace("GROUP", "AND c.name LIKE '%77' GROUP")
    console.run("SET SESSION dynamic_filtering_wait_time = '60s'")
    rows = console.run(sql)
    console.open_details()
    stages = console.region("Stages")
    orders = stages.get_by_role("button").filter(has_text="lake.ods.orders")
    expect(orders).to_contain_text(re.compile(r"Read [\d.]+K? rows · [\d.]+ K?B"))
    expect(orders).to_contain_text(re.compile(r"Dynamic filters removed [\d.]+K? rows"))
    expect(console.row("lake.ods.customer")).to_contain_text("Filters removed 1.49K rows")
    top = stages.get_by_role("button", name="Stage 0")
    expect(top).to_contain_text(f"Out {len(rows)} rows")
    assert orders.bounding_box()["x"] < top.bounding_box()["x"]
    expect(console.region("Operators")).to_contain_text("HashJoin")

    lanes = console.region("Timeline").get_by_role("listitem")
    expect(lanes).to_contain_text(["Parse", "Planning", "Execution", "worker-", "last page"])
    parse, last = (lanes.filter(has_text=it).locator(".bar") for it in ("Parse", "last page"))
    assert parse.bounding_box()["x"] < last.bounding_box()["x"]
    assert console.fits()

    console.button("Open in editor").click()
    expect(console.editor).to_have_value(f"{sql};\n\n{sql}")
    console.run("SELECT totalprice FROM lake.ods.orders WHERE orderkey = 4711")
    console.open_details()
    expect(stages).to_contain_text(re.compile(r"Indexes skipped \d+ files"))
    expect(console.region("Operators")).to_contain_text("by_key")


def test_a_running_query_is_shown_live_and_can_be_cancelled(console):
    console.write(ENDLESS)
    console.editor.press("Control+Enter")
    console.open_details()
    scan = console.region("Stages").locator(".running").filter(has_text="tpch.sf10000.orders")
    read = scan.locator(".figure").filter(has_text="Read")
    expect(read).not_to_have_text(read.text_content())
    expect(console.region("Timeline").locator(".open").first).to_be_visible()
    console.button("Cancel").click()
    expect(console.page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
    console.open("editor")
    expect(console.results).to_contain_text("The statement was cancelled")
    console.open("queries/no_such_query")
    expect(console.page.get_by_role("alert")).to_contain_text("no_such_query")


def test_every_coordinator_shows_the_whole_cluster(binary, memory_path, visit):
    with Group(binary, memory_path, {"tpch": TPCH}, 2, 0, None) as group:
        here, there = (visit(group.nodes[name].url) for name in ("c1", "c2"))
        there.open().run("SELECT 1 / 0")
        there.write(ENDLESS)
        there.editor.press("Control+Enter")

        here.open("queries")
        expect(here.row("1 / 0")).to_contain_text(re.compile("DIVISION_BY_ZERO.*on c2"))
        here.page.get_by_role("combobox", name="State").select_option("Running")
        expect(here.row("1 / 0")).to_have_count(0)
        here.button("Cancel", here.row(ENDLESS)).click()
        here.button("Cancel it").click()
        expect(there.results).to_contain_text("The statement was cancelled")
        here.page.get_by_role("combobox", name="State").select_option("Failed")
        here.page.get_by_role("searchbox").fill("division")
        here.page.get_by_role("link", name="SELECT").filter(has_text="1 / 0").click()
        expect(here.page.get_by_role("alert")).to_contain_text("DIVISION_BY_ZERO")

        for console in (here, there):
            console.open("cluster")
            expect(console.row("Active coordinator")).to_contain_text(group.active())
            expect(console.region("Nodes").locator("tbody tr")).to_have_count(2)
        expect(here.region("Data-centre links")).to_contain_text("No links")
        expect(here.open("lineage").region("Graph")).to_contain_text("No lineage")
        expect(here.open("proposals").page.get_by_role("main")).to_contain_text("No proposals")

        group.nodes["c1"].kill()
        expect(here.open("cluster").page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_cluster_shows_nodes_links_and_jobs(console):
    console.open("cluster")
    nodes = console.region("Nodes").locator("tbody tr")
    expect(nodes).to_contain_text(["Active coordinator", "worker-1", "worker-2"])
    expect(console.row("east")).to_contain_text(re.compile(r"Reachable.*\d"))
    expect(console.row("west")).to_contain_text("Unreachable")
    expect(console.row("tidy")).to_contain_text(re.compile("Upkeep.*Running.*lake.dwd.sales"))
    cells = console.row("feed").get_by_role("cell")
    expect(cells).to_contain_text(["Ingest", "kafka.default.clicks → lake.dwd.clicks", "0 records"])
    expect(cells.nth(4)).to_have_text("3")


def test_lineage_leads_from_tables_to_columns(console):
    graph = console.open("lineage").region("Graph")
    chain = ["tpch.tiny.orders", "lake.ods.orders", "lake.dwd.sales", "lake.ads.revenue"]
    places = [console.button(name, graph).bounding_box()["x"] for name in chain]
    assert places == sorted(set(places))
    console.button("lake.ads.revenue", graph).click()
    expect(console.row("revenue.segment")).to_contain_text("lake.dwd.sales.segmentCopied")
    expect(console.row("revenue.total")).to_contain_text("lake.dwd.sales.priceComputed")
    expect(console.region("Warehouse health")).to_contain_text("Longest chain")
    console.page.get_by_role("searchbox").fill("ods.customer")
    expect(console.button("lake.ods.orders", graph)).to_have_count(0)
    expect(console.button("lake.ads.revenue", graph)).to_be_visible()


def test_lineage_may_have_cycles(console, busy):
    busy.query("CREATE TABLE memory.default.hen AS SELECT 1 AS n")
    busy.query("CREATE TABLE memory.default.egg AS TABLE memory.default.hen")
    for source in ("hen", "egg"):
        busy.query(f"INSERT INTO memory.default.hen TABLE memory.default.{source}")
    console.open("lineage").page.get_by_role("searchbox").fill("default.hen")
    expect(console.region("Graph").locator(".edge")).to_have_count(3)


def test_a_proposal_is_approved_and_rolled_back(console, busy):
    console.open("proposals").button("Look for proposals").click()
    card = console.page.get_by_role("article").filter(has_text="mktsegment").last
    dialog = console.page.get_by_role("dialog")
    views = "SELECT name FROM system.metadata.materialized_views"

    console.button("Approve", card).click()
    console.button("Back", dialog).click()
    expect(card).to_contain_text("Proposed")
    for decision, state, count in [("Approve", "Applied", 1), ("Roll back", "Rolled back", 0)]:
        console.button(decision, card).click()
        expect(dialog).to_contain_text("CREATE MATERIALIZED VIEW")
        console.button(decision, dialog).click()
        expect(card.locator(".badge")).to_have_text(state)
        assert len(busy.query(views)) == count


def test_a_proposal_is_rejected_and_a_refusal_is_shown(console, busy, visit):
    for number in range(3):
        busy.query(f"SELECT segment, min(price) + {number} FROM lake.dwd.sales GROUP BY 1")
    console.open("proposals").button("Look for proposals").click()
    card = console.page.get_by_role("article").filter(has_text="min(")
    late = visit(console.url)
    console.button("Reject", card).click()
    late.open("proposals")
    late.button("Approve", late.page.get_by_role("article").filter(has_text="min(")).click()
    console.button("Reject", console.page.get_by_role("dialog")).click()
    expect(card.locator(".badge")).to_have_text("Rejected")
    late.button("Approve", late.page.get_by_role("dialog")).click()
    expect(late.page.get_by_role("alert")).to_contain_text("rejected", ignore_case=True)


def test_markup_stays_text_on_every_page(console):
    def shows_it(place):
        expect(place).to_contain_text(MARKUP)
        expect(console.page.locator("img[onerror], img[src^=x], u")).to_have_count(0)

    with console.page.expect_navigation():
        console.page.get_by_label("User").fill(MARKUP)
        console.page.keyboard.press("Enter")
    name, value = f'"{MARKUP}"', f"'{MARKUP}'"
    table = f"memory.{name}.{name}"
    console.run(f"CREATE SCHEMA memory.{name}")
    console.run(f"CREATE TABLE {table} AS SELECT name AS {name} FROM tpch.tiny.region")
    # The tree is about to be drawn anew, and would lose a click that came just then.
    console.page.reload()
    shows_it(console.unfold("memory", MARKUP, MARKUP).get_by_role("button"))
    console.run(f"USE memory.{name}")
    shows_it(console.page.get_by_role("list", name="Session"))
    console.write("TABLE ")
    console.editor.press("Control+Space")
    shows_it(console.page.get_by_role("listbox"))
    console.run(f"SELECT {name}")
    for place in (console.results.get_by_role("alert"), console.region("Pre-check")):
        shows_it(place)

    sql = f"SELECT current_user AS {name}, 1 AS n FROM {name} WHERE {name} <> {value} LIMIT 1"
    assert console.run(sql) == [[MARKUP, "1"]]
    shows_it(console.results.locator("thead"))
    console.button("Chart").click()
    shows_it(console.results.locator("rect"))
    console.open_details()
    for region in ("Statement", "Stages", "Operators"):
        shows_it(console.region(region))
    shows_it(console.open("queries").row("current_user"))
    console.open("lineage").button(f"memory.{MARKUP}.{MARKUP}").click()
    for region in ("Graph", "Columns", "Tables"):
        shows_it(console.region(region))

    console.open().run(f"CREATE JOB marked AS MAINTAIN lake.ads.revenue -- {MARKUP}")
    shows_it(console.open("cluster").row("marked"))
    console.open()
    for number in range(3):
        console.run(f"""
            SELECT orderdate, max(totalprice) FROM lake.ods.orders
            WHERE orderstatus <> {value} AND custkey > {number} GROUP BY 1""")
    console.open("proposals").button("Look for proposals").click()
    shows_it(console.page.get_by_role("article").filter(has_text="max("))


def test_nothing_is_served_without_signing_in(sign_in, secured):
    for path in ["/ui/", "/ui/main.js", "/v1/session", "/v1/history", "/v1/cluster", "/v1/lineage"]:
        assert secured.send("GET", path).status == 401
    stranger = sign_in("ann", "not her password")
    assert stranger.page.goto(f"{secured.url}/ui/").status == 401


def test_each_user_sees_what_their_rights_allow(sign_in):
    ann, bob = sign_in("ann").open(), sign_in("bob").open()
    for console, user in [(ann, "ann"), (bob, "bob")]:
        expect(console.page.get_by_role("banner")).to_contain_text(f"Signed in as {user}")
        assert console.run(f"SELECT current_user AS of_{user}") == [[user]]
    expect(ann.page.locator(".tree summary")).to_have_text(["memory", "system", "tpch"])
    expect(bob.page.locator(".tree summary")).to_have_text(["system", "tpch"])

    ann.run("CREATE TABLE memory.default.secret AS SELECT name FROM tpch.tiny.region")
    ann.open_details()
    expect(ann.region("Statement")).to_contain_text("secret")
    bob.run("TABLE memory.default.secret")
    expect(bob.results.get_by_role("alert")).to_contain_text("PERMISSION_DENIED")
    bob.page.goto(ann.page.url)
    expect(bob.page.get_by_role("alert")).to_contain_text("Access Denied")

    expect(ann.open("queries").row("of_bob")).to_be_visible()
    expect(bob.open("queries").row("of_bob")).to_be_visible()
    expect(bob.row("of_ann")).to_have_count(0)
    expect(ann.open("lineage").region("Graph")).to_contain_text("secret")
    expect(bob.open("lineage").region("Graph")).to_contain_text("No lineage")


def test_pages_fit_a_small_window_and_follow_the_colour_scheme(visit, busy):
    console = visit(busy.coordinator.url)
    response = console.page.goto(console.url)
    assert response.url == f"{console.url}/ui/"
    assert "default-src 'none'" in response.headers["content-security-policy"]
    for name in PAGES:
        console.page.get_by_role("link", name=name.title(), exact=True).press("Enter")
        expect(console.page).to_have_title(f"{name.title()} · Tributary")
        expect(console.page.locator(".panel, .sheet").first).to_be_visible()
        assert console.fits(), name

    def brightness(scheme):
        console.page.emulate_media(color_scheme=scheme)
        colour = console.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_polling_uses_no_sql_and_stops_in_a_hidden_tab(visit, busy):
    console = visit(busy.coordinator.url)
    page = console.page
    page.clock.install()
    expect(console.open("cluster").region("Nodes")).to_be_visible()
    with page.expect_request_finished(lambda it: it.url.endswith("/v1/cluster")):
        page.clock.run_for(5000)

    # A headless tab is never hidden.
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    asked = len(console.requests)
    for _ in range(5):
        page.clock.run_for(60_000)
        page.wait_for_timeout(50)
    assert len(console.requests) == asked
    with page.expect_request("**/v1/cluster"):
        page.evaluate(hide, False)
    assert {it.method for it in console.requests} == {"GET"}
