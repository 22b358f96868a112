"""`tributary check`: what it reads, what it prints, and how it ends."""

import re

import pytest

from bench import precheck, queries
from bench.cluster import Cluster, write_etc
from check_scripts import HIVE, HIVE_TABLES, JOBS
from checking import CATALOGS, Command, places, rules

STRICT = {"levels": [{"class": "quality", "level": "block"}]}
DAY = "--var=day=2024-01-31"
TABLES = """
    CREATE TABLE shop.users (id bigint NOT NULL, name varchar, phone varchar);
    CREATE TABLE shop.orders (id bigint NOT NULL, buyer bigint);
    CREATE TABLE export.people (contact varchar);
    CREATE VIEW shop.contacts AS SELECT phone AS number, name FROM shop.users;"""
SHOP = ("--ddl=tables.sql", "--catalog=lake", "--schema=shop")
WARNED = "SELECT id FROM users WHERE name = NULL"
BLOCKED = "SELECT nmae FROM users"


@pytest.fixture
def check(binary, tmp_path):
    command = Command(binary, tmp_path)
    command.write("tables.sql", TABLES)
    return command


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    config = {"check.config-file": folder / Command(binary, folder).write("policy.json", STRICT)}
    with Cluster(binary, folder, CATALOGS, config=config) as cluster:
        yield cluster


def underlined(text):
    """What stands above the carets of each finding, in lines of narrow characters."""
    lines = text.splitlines()
    marks = [(at, re.fullmatch(r" +\| +(\^+)", line)) for at, line in enumerate(lines)]
    return [lines[at - 1][slice(*mark.span(1))] for at, mark in marks if mark]


def test_the_example_of_the_docs(check):
    check.write(
        "schema/all.hql",
        "CREATE TABLE clicks (id bigint, page string) PARTITIONED BY (day string);\n"
        "CREATE TABLE visits (user_id int, page string);",
    )
    select = "SELECT id, page FROM clicks WHERE day = '${day}';"
    check.write("jobs/daily.hql", f"-- Daily.\n\nINSERT OVERWRITE TABLE visits\n{select}\n")
    done = check.run("--dialect", "hive", "--ddl", "schema/", DAY, "jobs/daily.hql")
    assert done.out.strip().splitlines() == [
        "warning[implicit-narrowing]: A bigint is stored in column 'user_id', which is integer: "
        "large values wrap, become NULL or fail",
        " --> jobs/daily.hql:4:8",
        "  |",
        f"4 | {select}",
        "  |        ^^",
        "  |",
        "  = help: Make the column bigint, or CAST the value if the loss is meant",
    ]
    assert (done.status, done.err) == (0, "Checked 1 statement: 0 errors, 1 warning\n")


@pytest.mark.parametrize(
    ("sql", "line", "column"),
    [
        pytest.param("SELECT 1;\r\n\r\nSELECT id,\r\n  nmae\r\nFROM users;\r\n", 4, 3, id="crlf"),
        pytest.param("\ufeffSELECT nmae FROM users", 1, 8, id="bom"),
        pytest.param("SELECT\n\tid,\tnmae FROM users", 2, 6, id="tabs"),
        pytest.param("SELECT 'größe', nmae FROM users", 1, 17, id="accents"),
        pytest.param("SELECT 'a;\nb' /* ;\n */; SELECT nmae FROM users", 3, 13, id="semicolons"),
        pytest.param("SELECT ${long}, nmae FROM users", 1, 17, id="longer-value"),
        pytest.param("SELECT ${a_short_one}, nmae FROM users", 1, 24, id="shorter-value"),
        pytest.param("SELECT ${lines},\n nmae FROM users", 2, 2, id="value-of-lines"),
    ],
)
def test_a_finding_points_at_the_source_as_it_was_written(check, sql, line, column):
    values = ("--var=long=id, name, phone, 'é'", "--var=a_short_one=1", "--var=lines=id,\nname")
    done = check.run(*SHOP, *values, check.write("a.sql", sql))
    assert f"--> a.sql:{line}:{column}\n" in done.out
    assert underlined(done.out) == ["nmae"]
    assert "\r" not in done.out


def test_columns_are_counted_in_characters_and_carets_in_cells(check):
    sql = "SELECT '用户😀', nmae FROM users"
    [finding] = check.report(sql, *SHOP)["findings"]
    assert (finding["column"], finding["endColumn"]) == (15, 19)
    assert f"  | {' ' * 17}^^^^\n" in check.run(*SHOP, "-", stdin=sql).out


def test_a_mistake_in_a_value_is_shown_at_its_variable(check):
    done = check.run(*SHOP, "--var=what=id, nmae", "-", stdin="SELECT ${what} FROM users")
    assert underlined(done.out) == ["${what}"]


def test_control_characters_never_reach_the_terminal(check):
    codes = "\x1b[2J\x07\x08\x9b1m\u202e"
    sql = f"""CREATE TABLE t ("name{codes}" bigint) WITH (numRows = 5);
        SELECT "nmae{codes}" FROM t; -- {codes}
        SELECT DATE '{codes}';
        SELECT {codes};"""
    done = check.run(*SHOP, check.write(f"a{codes}.sql", sql))
    assert done.status == 1
    assert "unknown-column" in done.out and "scans about 5 rows" in done.out
    assert not set("\x1b\x07\x08\x9b\u202e") & set(done.out + done.err)


def test_json(check):
    report = check.report(f"{WARNED};\n{BLOCKED};", *SHOP)
    warning, error = report["findings"]
    assert report["blocked"] is True
    assert (warning["rule"], warning["level"]) == ("null-comparison", "warn")
    assert "nmae" in error.pop("message") and "name" in error.pop("fix")
    assert error == {
        "rule": "unknown-column",
        "class": "quality",
        "level": "block",
        "file": "<stdin>",
        "line": 2,
        "column": 8,
        "endLine": 2,
        "endColumn": 12,
    }
    assert [(it["line"], it["kind"]) for it in report["statements"]] == [
        (1, "SELECT"),
        (2, "SELECT"),
    ]


def test_sarif(check):
    name = check.write("my jobs/é#1.sql", f"{WARNED};\n{BLOCKED};\n{WARNED}")
    done = check.run(*SHOP, "--format=sarif", name)
    assert (done.status, done.json["version"]) == (1, "2.1.0")
    [run] = done.json["runs"]
    described, results = run["tool"]["driver"]["rules"], run["results"]
    assert [rule["id"] for rule in described] == ["null-comparison", "unknown-column"]
    assert all(described[it["ruleIndex"]]["id"] == it["ruleId"] for it in results)
    assert [it["level"] for it in results] == ["warning", "error", "warning"]
    assert results[1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20jobs/%C3%A9%231.sql"},
        "region": {"startLine": 2, "startColumn": 8, "endLine": 2, "endColumn": 12},
    }
    assert check.run("--format=sarif", "-", stdin="SELECT 1").json["runs"][0]["results"] == []


@pytest.mark.parametrize("form", ["text", "json", "sarif", "openlineage"])
def test_only_a_block_fails(check, form):
    ends = [check.run(*SHOP, f"--format={form}", "-", stdin=sql) for sql in (WARNED, BLOCKED)]
    assert [done.status for done in ends] == [0, 1]
    assert "1 error, 0 warnings" in ends[1].err


@pytest.mark.parametrize("sql", ["", " ;\n; ", "-- nothing; yet", "/* ; */"])
def test_a_script_may_be_empty(check, sql):
    done = check.run("-", stdin=sql)
    assert (done.status, done.out) == (0, "")
    assert "0 statements" in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "FILE"),
        (["missing.sql"], "Cannot read missing.sql"),
        (["--ddl=missing", "tables.sql"], "Cannot read missing"),
        (["notes"], "no .sql"),
        (["latin.sql"], "Cannot read latin.sql"),
        (["--dialect=oracle", "tables.sql"], "oracle"),
        (["--format=xml", "tables.sql"], "xml"),
        (["--var=day", "tables.sql"], "day"),
    ],
)
def test_wrong_usage(check, arguments, words):
    check.write("notes/readme.txt", "SELECT 1")
    check.write("latin.sql", "SELECT 'é'".encode("latin-1"))
    done = check.run(*arguments)
    assert (done.status, done.out) == (2, "")
    assert words in done.err


def test_a_folder_is_its_scripts_in_the_order_of_their_names(check):
    check.write("jobs/3.q", "SELECT a FROM s.t")
    check.write("jobs/1.sql", "CREATE TABLE s.t (a bigint)")
    check.write("jobs/2/more.HQL", "ALTER TABLE s.t RENAME COLUMN a TO b")
    check.write("jobs/readme.md", "Not SQL.")
    report = check.run("--format=json", "jobs").json
    files = ["jobs/1.sql", "jobs/2/more.HQL", "jobs/3.q"]
    assert [it["file"] for it in report["statements"]] == files
    assert [(it["file"], it["rule"]) for it in report["findings"]] == [(files[2], "unknown-column")]


def test_use_and_set_end_with_their_file(check):
    first = check.write("1.hql", "SET hivevar:c=id; USE shop; SELECT ${c} FROM users;")
    second = check.write("2.hql", "SELECT ${c} FROM shop.users; SELECT id FROM users;")
    check.write("hive.sql", "CREATE TABLE shop.users (id int); CREATE TABLE users (name string)")
    report = check.run("--dialect=hive", "--ddl=hive.sql", "--format=json", first, second).json
    assert rules(report) == ["undefined-variable", "unknown-column"]
    assert {it["file"] for it in report["findings"]} == {second}


def test_the_rest_is_checked_after_what_cannot_be_read(check):
    report = check.report(f"SELECT id FORM users;\nSELECT (1;\n{BLOCKED};\nSELECT 'open", *SHOP)
    found = [(rule, line) for rule, line, _ in places(report)]
    assert found == [
        ("syntax-error", 1),
        ("syntax-error", 2),
        ("unknown-column", 3),
        ("syntax-error", 4),
    ]


def test_an_unknown_table_blocks_only_if_tables_are_known(check):
    sql = "SELECT anything FROM shop.usres"
    reports = check.report(sql), check.report(sql, *SHOP)
    assert [(rules(it), it["blocked"]) for it in reports] == [
        (["unknown-table"], False),
        (["unknown-table"], True),
    ]


def test_a_mistake_in_the_ddl_is_shown_in_its_file(check):
    ddl = check.write("bad.sql", "\nCREATE TABLE t (a bigint,, b bigint)")
    done = check.run(f"--ddl={ddl}", "-", stdin="SELECT 1")
    assert "--> bad.sql:2:26" in done.out


@pytest.mark.parametrize("dialect", JOBS)
def test_a_sound_job_has_no_findings(check, dialect):
    assert check.report(JOBS[dialect], f"--dialect={dialect}", DAY)["findings"] == []


@pytest.mark.parametrize(
    ("dialect", "right", "wrong", "rule"),
    [
        ("hive", "viewers (user_id BIGINT", "viewers (user_id INT", "implicit-narrowing"),
        ("hive", "v.length_ns / 2000000", "v.length_ns", "mixed-units"),
        ("hive", "p.dt = '${day}' AND p.extra", "p.extra", "no-partition-filter"),
        ("hive", "p.played_ms, p.device.os", "p.played_ms", "insert-column-count"),
        ("hive", "p.video_id = v.video_id", "p.video_id = v.title", "join-key-types"),
        ("hive", "clean(t.tag)", "clean(t.tags)", "unknown-column"),
        ("spark", "o.buyer, filter(o.items", "o.buyer, filter(o.itmes", "unknown-column"),
        ("spark", "USING weekly", "USING weakly", "unknown-table"),
        ("spark", "WHERE spent > 0", "WHERE spent != NULL", "null-comparison"),
        ("flink", "DESCRIPTOR(made)", "DESCRIPTOR(mode)", "unknown-column"),
        ("flink", "BY window_start, window_end", "BY window_end", "ungrouped-column"),
        ("flink", "b.`user`, i.name", "i.name", "insert-column-count"),
    ],
)
def test_one_mistake_in_a_job_is_one_finding(check, dialect, right, wrong, rule):
    assert JOBS[dialect].count(right) == 1
    sql = JOBS[dialect].replace(right, wrong)
    assert rules(check.report(sql, f"--dialect={dialect}", DAY)) == [rule]


def test_a_job_saved_on_windows(check):
    for name, text in (("ddl.hql", HIVE_TABLES), ("job.hql", HIVE)):
        check.write(name, "\ufeff" + text.replace("\n", "\r\n"))
    done = check.run("--dialect=hive", "--ddl=ddl.hql", DAY, "--format=json", "job.hql")
    assert (done.json["findings"], len(done.json["statements"])) == ([], 11)


def test_offline_cost_is_from_the_tables_properties(check):
    check.write("ddl.hql", HIVE_TABLES)
    prices = {"prices": [{"table": r"dwd\..*", "perMillionRows": 100}], "currency": "EUR"}
    options = ("--dialect=hive", "--ddl=ddl.hql", "--config", check.write("p.json", prices))
    done = check.run(*options, "-", stdin="SELECT title FROM dwd.videos")
    assert re.fullmatch(r"<stdin>:1: scans about 5000 rows, .*B, for 0.5000 EUR\n", done.out)


def test_the_first_level_that_matches_holds(check):
    levels = [
        {"user": "etl.*", "rule": "null-comparison", "level": "off"},
        {"user": "ann", "level": "warn"},
        *STRICT["levels"],
    ]
    options = (*SHOP, "--config", check.write("policy.json", {"levels": levels}))
    for user, expected in (("etl-1", []), ("ann", ["warn"]), ("joanna", ["block"])):
        findings = check.report(WARNED, *options, f"--user={user}")["findings"]
        assert [it["level"] for it in findings] == expected, user


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (None, "policy.json"),
        ('{"levels": [\n}', "line 2"),
        ({"levles": []}, "levles"),
        ({"levels": [{"rule": "null-comparison", "level": "deny"}]}, "deny"),
        ({"levels": [{"rule": "nul-comparison", "level": "block"}]}, "nul-comparison"),
        ({"levels": [{"user": "(ann", "level": "block"}]}, "(ann"),
        ({"maxScanBytes": "plenty"}, "plenty"),
        ({"rules": [{"name": "mine", "text": "x"}]}, "message"),
        ({"rules": [{"name": "missing-where", "text": "x", "message": "m"}]}, "missing-where"),
    ],
)
def test_a_bad_policy_is_named_and_nothing_is_checked(check, policy, words):
    if policy is not None:
        check.write("policy.json", policy)
    done = check.run("--config=policy.json", "-", stdin="SELECT 1")
    assert done.status in (1, 2) and done.out == ""
    assert "policy.json" in done.err and words in done.err


@pytest.mark.parametrize(
    ("conditions", "fires", "quiet"),
    [
        ({"statement": "DROP TABLE"}, "drop table orders", "DROP VIEW contacts"),
        ({"reads": r"lake\.shop\.users"}, "SELECT name FROM contacts", "SELECT id FROM orders"),
        ({"function": "rand(om)?"}, "SELECT RANDOM()", "SELECT 'random()'"),
        ({"text": "todo"}, "SELECT 1 /* TODO */ + 1", "SELECT 1"),
        (
            {"column": r".*\.users\.phone", "writes": r"lake\.export\..*"},
            "INSERT INTO export.people SELECT upper(n) FROM contacts AS c (n, m)",
            "INSERT INTO export.people SELECT name FROM users",
        ),
    ],
)
def test_a_rule_of_ones_own(check, conditions, fires, quiet):
    rule = {"name": "mine", "message": "Not here", "fix": "Ask", "level": "block", **conditions}
    check.write("policy.json", {"rules": [rule]})
    report = check.report(f"{quiet};\n{fires}", *SHOP, "--config=policy.json")
    found = [(it["rule"], it["line"], it["message"], it["fix"]) for it in report["findings"]]
    assert (found, report["blocked"]) == ([("mine", 2, "Not here", "Ask")], True)


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("-- tributary: ignore null-comparison\n{0};\n{0};", [3]),
        ("{0}; -- tributary: ignore select-star, null-comparison\n{0};", [2]),
        ("{0};\n-- tributary: ignore\n{0};", [1]),
        ("{0} /* tributary: ignore */;\r\n{0};", [2]),
        ("-- tributary: ignore cartesian-product\n{0};", [2]),
        ("{0} AND phone = '-- tributary: ignore';", [1]),
    ],
)
def test_a_comment_suppresses_the_warnings_of_its_statement(check, script, lines):
    report = check.report(script.format(WARNED), *SHOP)
    assert [line for _, line, _ in places(report)] == lines
    assert report["suppressed"].get("null-comparison", 0) == script.count("{0}") - len(lines)


def test_a_comment_lifts_no_block(check):
    options = (*SHOP, "--config", check.write("policy.json", STRICT))
    report = check.report(f"-- tributary: ignore null-comparison\n{WARNED}", *options)
    assert (report["blocked"], report["suppressed"]) == (True, {})


DEEP = 3000
NESTED = {
    "parentheses": "SELECT " + "(" * DEEP + "1" + ")" * DEEP,
    "subqueries": "SELECT * FROM (" * DEEP + "SELECT 1" + ")" * DEEP,
    "cases": "SELECT " + "CASE WHEN true THEN " * DEEP + "1" + " END" * DEEP,
    "negations": "SELECT " + "NOT " * DEEP + "true",
    "types": "CREATE TABLE t (a " + "array<" * DEEP + "int" + " >" * DEEP + ")",
}


@pytest.mark.parametrize("dialect", ["trino", "hive"])
def test_deep_nesting_is_refused_and_the_rest_is_checked(check, dialect):
    sql = ";\n".join([*NESTED.values(), "SELECT 1 / 0"])
    expected = ["syntax-error"] * len(NESTED) + ["division-by-zero"]
    assert rules(check.report(sql, f"--dialect={dialect}")) == expected


@pytest.mark.parametrize(
    ("first", "step", "words"),
    [
        ("SET hivevar:v0=1", "SET hivevar:v{1}=${{v{0}}}${{v{0}}}", "variables make it longer"),
        (
            "CREATE TABLE v0 (a int)",
            "CREATE VIEW v{1} AS SELECT a FROM v{0} UNION ALL SELECT a FROM v{0}",
            "too large to check",
        ),
    ],
    ids=["variables", "views"],
)
def test_what_doubles_at_each_step_is_refused(check, first, step, words):
    script = ";\n".join([first, *(step.format(n, n + 1) for n in range(23))])
    done = check.run("--dialect=hive", "-", stdin=script)
    assert done.status == 1 and words in done.out


@pytest.mark.parametrize(
    ("unit", "times", "words"),
    [("SELECT 1;", 50_001, "50,?000"), (" " * 2**20, 33, "32 ?M")],
    ids=["statements", "bytes"],
)
def test_too_large_a_request_is_refused(check, unit, times, words):
    done = check.run("-", stdin=unit * times)
    assert done.status in (1, 2) and done.out == ""
    assert re.search(words, done.err), done.err


def test_a_rule_reports_twenty_findings_in_a_statement(check):
    columns = ", ".join(f"c{n}" for n in range(100))
    assert rules(check.report(f"SELECT {columns} FROM users", *SHOP)) == ["unknown-column"] * 20


def test_the_catalogs_and_policy_of_a_config_folder(check):
    write_etc(check.folder / "etc", CATALOGS, {"check.config-file": "policy.json"})
    check.write("etc/policy.json", STRICT)
    options = ("--etc=etc", "--catalog=tpch", "--schema=tiny")
    sql = "SELECT n_name FROM nation WHERE n_name = NULL"
    report = check.report(sql, *options)
    assert (rules(report), report["blocked"]) == (["null-comparison"], True)
    assert not check.report(sql, *options, "--config", check.write("lax.json", {}))["blocked"]
    assert rules(check.report("SELECT 1 FROM nations", *options)) == ["unknown-table"]


def test_a_server_checks_a_script_and_runs_none_of_it(check, server):
    server.query("CREATE TABLE memory.default.kept AS SELECT 1 AS a")
    sql = """DROP TABLE kept;
        CREATE TABLE made AS SELECT n_nationkey FROM tpch.tiny.nation;
        SELECT n_nationkey FROM made WHERE n_nationkey = NULL;
        SELECT a FROM kept"""
    options = ("--server", server.coordinator.url, "--catalog=memory", "--schema=default")
    done = check.run(*options, "-", stdin=sql)
    assert done.status == 1
    assert re.findall(r"error\[(.*?)]", done.out) == ["null-comparison", "unknown-table"]
    assert "<stdin>:2: scans about 25 rows" in done.out
    assert server.query("SHOW TABLES FROM memory.default") == [("kept",)]
    assert check.run(*options, "--config", check.write("lax.json", {}), "-").status == 2


@pytest.mark.parametrize("source", ["live", "ddl"])
@pytest.mark.parametrize("suite", queries.COUNTS)
def test_no_tpc_query_has_a_finding_on_quality(check, server, suite, source):
    for number, sql in queries.load(suite).items():
        check.write(f"{suite}/q{number}.sql", sql)
    if source == "live":
        options = ("--server", server.coordinator.url, f"--catalog={suite}", "--schema=sf1")
    else:
        ddl = check.write("ddl.sql", precheck.ddl(server, suite))
        options = ("--ddl", ddl, "--config", check.write("policy.json", STRICT))
    report = check.run(*options, "--format=json", suite).json
    assert [it for it in report["findings"] if it["class"] == "quality"] == []
    assert len(report["statements"]) == queries.COUNTS[suite]
    assert all(it["lineage"]["isComplete"] for it in report["statements"])
