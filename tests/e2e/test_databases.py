"""The `mysql` and `postgresql` connectors, against real servers."""

import json
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from trino.exceptions import TrinoQueryError

from bench import memory, services
from bench.cluster import Cluster, write_etc
from bench.process import HOST, free_ports
from database_samples import BOTH, CASES, FILTERED, MYSQL, POSTGRESQL, SHARED_TABLES, TABLES, TYPES
from database_source import opened, quoted, wait_until
from differential import EFFORT

SCHEMA = "connectors"
CATALOGS = {MYSQL: services.MYSQL_CATALOG, POSTGRESQL: services.POSTGRESQL_CATALOG}
DISTRIBUTED = {"force_distributed": "true"}
SECRET = "s3cr3t-pw"


@pytest.fixture(scope="module")
def sources():
    with opened(SCHEMA, BOTH) as sources:
        for catalog, source in sources.items():
            source.run(SHARED_TABLES)
            source.run(TABLES[catalog])
        yield sources


@pytest.fixture(params=BOTH)
def source(request, sources):
    return sources[request.param]


def ask(server, catalog, sql, session=None, **options):
    options |= {"catalog": catalog, "schema": SCHEMA, "session_properties": session}
    with server.connect(**options) as connection:
        return connection.cursor().execute(sql).fetchall()


def failure(server, catalog, sql):
    with pytest.raises(TrinoQueryError) as raised:
        ask(server, catalog, sql)
    assert raised.value.error_name == "JDBC_ERROR"
    assert f"Catalog '{catalog}'" in raised.value.message
    return raised.value.message


def explain(server, catalog, sql, session=None):
    return "\n".join(line for (line,) in ask(server, catalog, f"EXPLAIN {sql}", session))


def shell(binary, etc, sql, *options):
    command = [binary, "sql", "--etc", etc, "--format", "json", *options, "-e", sql]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module")
def silent_port():
    """Accepts connections and never says a word."""
    with socket.create_server((HOST, 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def node(binary, tmp_path_factory, sources, silent_port):
    """One node, with each database under several configurations."""
    catalogs = dict(CATALOGS)
    for name, catalog in CATALOGS.items():
        variants = {
            "text": {"unsupported-type-handling": "CONVERT_TO_VARCHAR"},
            "forced": {"jdbc-types-mapped-to-varchar": "date"},
            "rounded": {"decimal-default-scale": 2, "decimal-rounding-mode": "HALF_UP"},
            "single": {"jdbc.connection.pool.maxTotal": 1},
            "hasty": {
                "jdbc.connection.pool.maxTotal": 1,
                "jdbc.connection.pool.maxWaitMillis": 500,
            },
            "denied": {"connection-password": SECRET},
            "closed": {
                "connection-url": f"jdbc:{name}://{HOST}:{free_ports(1)[0]}/?password={SECRET}"
            },
            "silent": {
                "connection-url": f"jdbc:{name}://test:{SECRET}@{HOST}:{silent_port}",
                f"{name}.connection-timeout": "300ms",
            },
        }
        catalogs |= {f"{name}_{variant}": {**catalog, **keys} for variant, keys in variants.items()}
    catalogs["postgresql_json"] = {**CATALOGS[POSTGRESQL], "postgresql.array-mapping": "AS_JSON"}
    with Cluster(binary, tmp_path_factory.mktemp("databases"), catalogs) as running:
        yield running


# Types


def as_trino_gives(value, trino_type):
    """What a source's driver read, in the form that the `trino` client has for that type."""
    if isinstance(value, bytes) and trino_type != "varbinary":
        value = int.from_bytes(value)
    match trino_type.split("(")[0], value:
        case _, None:
            return None
        case "boolean", _:
            return bool(int(value))
        case "char", _:
            return value.ljust(4)
        case "json", _:
            text = json.loads(value)
            return json.dumps(text, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        case "date", int():
            return date(value, 1, 1)
        case "time", _ if not hasattr(value, "hour"):
            return (datetime.min + value).time()
        case "timestamp", _ if trino_type.endswith("zone") and not value.tzinfo:
            return value.replace(tzinfo=UTC)
    return value


def create_filled(source, table, columns, rows):
    declarations = ", ".join(f"c{number} {declared}" for number, declared in enumerate(columns))
    values = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(rows))
    source.cursor.execute(f"CREATE TABLE {table} (id int, {declarations})")
    source.cursor.execute(f"INSERT INTO {table} VALUES {values}")


def test_every_type_reads_as_the_sources_own_driver_reads_it(cluster, source):
    types = TYPES[source.catalog]
    rows = zip(*([*values, *["NULL"] * 5][:5] for _, _, *values in types), strict=True)
    create_filled(source, "typed", [declared for declared, *_ in types], rows)
    trino_types = ["integer", *(trino_type for _, trino_type, *_ in types)]
    described = ask(cluster, source.catalog, "DESCRIBE typed")
    assert [row[1] for row in described] == trino_types

    received = ask(cluster, source.catalog, "SELECT * FROM typed ORDER BY id", DISTRIBUTED)
    for position, (name, trino_type, *_) in enumerate(described):
        # psycopg would read JSON's null as NULL.
        column = f"{name}::text" if (source.catalog, trino_type) == (POSTGRESQL, "json") else name
        stored = source.rows(f"SELECT {column} FROM typed ORDER BY id")
        expected = [as_trino_gives(value, trino_type) for (value,) in stored]
        assert [row[position] for row in received] == expected, f"{name} {trino_type}"


@pytest.mark.parametrize(
    ("catalog", "table", "column", "cause"),
    [
        (MYSQL, "z", "d", "0000-00-00"),
        (MYSQL, "odd", "zero", "0000-00-00"),
        (MYSQL, "odd", "duration", "range"),
        (MYSQL, "odd", "y", "0000"),
        (MYSQL, "odd", "huge", "range"),
        (POSTGRESQL, "nn", "v", "NaN"),
        (POSTGRESQL, "odd", "huge", "range"),
        (POSTGRESQL, "odd", "tiny", "decimal-default-scale"),
        (POSTGRESQL, "odd", "endless", "infinity"),
        (POSTGRESQL, "odd", "d", "infinity"),
        (POSTGRESQL, "odd", "ts", "infinity"),
        (POSTGRESQL, "odd", "midnight", "range"),
        (POSTGRESQL, "odd", "grid", "2 dimensions"),
    ],
)
def test_a_value_that_its_type_cannot_hold_fails_naming_the_column(
    node, catalog, table, column, cause
):
    message = failure(node, catalog, f"SELECT {column} FROM {table}")
    assert f"column '{column}'" in message
    assert cause in message


def test_an_unsupported_column_is_left_out_or_read_as_text(node, source):
    assert ask(node, source.catalog, "DESCRIBE described") == [["id", "integer", "", "the key"]]
    point = {MYSQL: "POINT(1 2)", POSTGRESQL: "(1,2)"}[source.catalog]
    converting = f"{source.catalog}_text"
    assert ask(node, converting, "SELECT * FROM described ORDER BY id") == [[1, point], [2, None]]
    assert ask(node, converting, "SELECT id FROM described WHERE place IS NULL") == [[2]]
    assert ask(node, converting, "SELECT v FROM wide WHERE id = 1") == [["1.005" + "0" * 17]]
    assert ask(node, f"{source.catalog}_forced", "SELECT d FROM wide WHERE id = 1") == [
        ["2020-02-29"]
    ]


def test_a_rounded_decimal_is_filtered_as_it_is_read(node, source):
    rounding = f"{source.catalog}_rounded"
    assert ask(node, rounding, "SELECT v FROM wide ORDER BY id") == [
        [Decimal("1.01")],
        [Decimal("-2.99")],
    ]
    assert ask(node, rounding, "SELECT id FROM wide WHERE v = 1.01") == [[1]]


@pytest.mark.parametrize("scale", [0, 1, 2, 3, 4, 7, 12])
def test_numerics_of_every_length_are_read_exactly(node, sources, scale):
    rng, table = random.Random(scale), f"lengths_{scale}"
    digits = [rng.randrange(-(10**n), 10**n) * 10**m for n in range(23) for m in range(0, 15, 2)]
    values = [Decimal(f"{number}e-{scale}") for number in digits]
    rows = ", ".join(f"({number}, {value:f})" for number, value in enumerate(values))
    sources[POSTGRESQL].run(
        f"CREATE TABLE {table} (id int, v numeric(38, {scale})); INSERT INTO {table} VALUES {rows}"
    )
    assert ask(node, POSTGRESQL, f"SELECT v FROM {table} ORDER BY id") == [[it] for it in values]


def test_an_array_of_any_shape_reads_as_json(node):
    assert ask(node, "postgresql_json", "SELECT grid FROM odd") == [["[[1],[2]]"]]


# Names


def test_metadata_lists_tables_and_views_and_no_system_schema(node, source):
    schemas = {name for (name,) in ask(node, source.catalog, "SHOW SCHEMAS")}
    assert SCHEMA in schemas
    assert not schemas & {"mysql", "sys", "performance_schema", "pg_catalog", "pg_toast"}
    assert {"t", "endless"} <= {name for (name,) in ask(node, source.catalog, "SHOW TABLES")}
    nullability = f"""SELECT column_name, is_nullable FROM information_schema.columns
        WHERE table_schema = '{SCHEMA}' AND table_name = 't' ORDER BY ordinal_position"""
    assert ask(node, source.catalog, nullability) == [["id", "NO"], ["v", "YES"]]


def test_odd_names_are_lower_case_and_stay_names(node, source):
    schema, table, column = "Connectors 'É\\", 'T`"; DROP TABLE t; --', 'Select `:a` "?" \\\''
    theirs = f"{source.quote(schema)}.{source.quote(table)}"
    ours = ".".join(quoted(name.lower(), '"') for name in (schema, table))
    name = quoted(column.lower(), '"')
    source.drop(schema)
    source.cursor.execute(f"CREATE SCHEMA {source.quote(schema)}")
    try:
        source.cursor.execute(f"CREATE TABLE {theirs} AS SELECT 7 AS {source.quote(column)}")
        assert [schema.lower()] in ask(node, source.catalog, "SHOW SCHEMAS")
        assert ask(node, source.catalog, f"SELECT {name} FROM {ours} WHERE {name} > 1") == [[7]]
    finally:
        source.drop(schema)
    for missing in ("t ", "😀", "x' OR '1'='1", "x" * 300):
        with pytest.raises(TrinoQueryError, match="TABLE_NOT_FOUND"):
            ask(node, source.catalog, f'SELECT * FROM "{missing}"')


def test_names_that_differ_only_in_case_are_not_guessed_between(node, source):
    for name in ("Twin", "TWIN"):
        source.run(f"CREATE TABLE {source.quote(name)} AS SELECT 1 AS a")
    with pytest.raises(TrinoQueryError, match="'TWIN' and 'Twin' differ only in case"):
        ask(node, source.catalog, "SELECT * FROM twin")
    source.run("CREATE TABLE twin AS SELECT 2 AS a")
    assert ask(node, source.catalog, "SELECT * FROM twin") == [[2]]


# Pushdown


@pytest.mark.parametrize("pushdown", ["true", "false"])
def test_known_traps_on_the_cluster(cluster, source, pushdown):
    session = DISTRIBUTED | {"pushdown_enabled": pushdown}
    for sql, expected in CASES[source.catalog]:
        assert (
            ask(cluster, source.catalog, sql, session, legacy_primitive_types=True) == expected
        ), sql


def test_known_traps_in_process(binary, tmp_path, source):
    script = ";".join(sql for sql, _ in CASES[source.catalog])
    done = shell(
        binary,
        write_etc(tmp_path, CATALOGS),
        script,
        "--catalog",
        source.catalog,
        "--schema",
        SCHEMA,
    )
    assert done.returncode == 0, done.stderr
    rows = [list(json.loads(line).values()) for line in done.stdout.splitlines()]
    assert rows == [row for _, expected in CASES[source.catalog] for row in expected]


def test_what_is_not_a_date_or_a_number_passes_no_pushed_comparison_and_is_not_null(node):
    assert ask(node, MYSQL, "SELECT id FROM z WHERE d < DATE '2024-01-01'") == [[3]]
    assert ask(node, MYSQL, "SELECT id FROM z WHERE d IS NULL") == [[4]]
    assert ask(node, MYSQL, "SELECT id FROM z WHERE required IS NULL") == []
    assert ask(node, POSTGRESQL, "SELECT id FROM nn WHERE v > 1") == [[2]]


def random_filter(rng, columns, depth):
    if depth > 0:
        left, right = (random_filter(rng, columns, depth - 1) for _ in range(2))
        return f"{rng.choice(['', '', 'NOT '])}({left} {rng.choice(['AND', 'OR'])} {right})"
    number = rng.randrange(len(columns))
    _, held, others = columns[number]
    a, b, c = rng.choices([*held, *held, *others], k=3)
    comparisons = [f"{operator} {a}" for operator in ("=", "<>", "<", "<=", ">", ">=")]
    lists = [f"IN ({a}, {b}, {c})", f"NOT IN ({a}, {b})", f"BETWEEN {a} AND {b}"]
    nulls = ["IS NULL", "IS NOT NULL", f"IS DISTINCT FROM {a}"]
    return f"c{number} {rng.choice([*comparisons, *comparisons, *lists, *lists, *nulls])}"


def test_generated_filters_pass_the_same_rows_pushed_or_not(node, source):
    rng = random.Random(1)
    columns = FILTERED[source.catalog]
    rows = [[rng.choice([*held, "NULL"]) for _, held, _ in columns] for _ in range(60)]
    create_filled(source, "filtered", [declared for declared, _, _ in columns], rows)
    # An index lookup converts a literal by other rules than a comparison does.
    for number in range(len(columns)):
        source.run(f"CREATE INDEX by_c{number} ON filtered (c{number})")
    selective, depths = 0, ([0] * 40 + [1] * 12 + [2] * 8) * EFFORT
    for depth in depths:
        sql = f"SELECT id FROM filtered WHERE {random_filter(rng, columns, depth)}"
        pushed = sorted(ask(node, source.catalog, sql))
        assert pushed == sorted(ask(node, source.catalog, sql, {"pushdown_enabled": "false"})), sql
        selective += 0 < len(pushed) < len(rows)
    assert selective > len(depths) / 2


def test_hostile_values_stay_text(node, source):
    values = [
        "'",
        "\\",
        "\\'",
        "' OR '1'='1",
        "\\' OR 1=1 -- ",
        "a\nb",
        ":name ?",
        "$1 %s",
        "%",
        "/*",
    ]
    values += ["a\0b"] if source.catalog == MYSQL else []
    source.run("CREATE TABLE hostile (id int, s varchar(20))")
    source.cursor.executemany("INSERT INTO hostile VALUES (%s, %s)", list(enumerate(values)))
    for number, value in enumerate(values):
        sql = "SELECT id FROM hostile WHERE s = " + quoted(value, "'")
        assert f"WHERE {source.quote('s')} = " in explain(node, source.catalog, sql)
        assert ask(node, source.catalog, sql) == [[number]]


def test_explain_shows_the_sql_that_is_sent(node, source):
    def sent(sql, session=None):
        return explain(node, source.catalog, sql, session).replace("`", '"')

    limited = "SELECT id FROM t WHERE v > 10 LIMIT 3"
    assert f'SELECT "id" FROM "{SCHEMA}"."t" WHERE "v" > 10 LIMIT 3' in sent(limited)
    unpushed = sent(limited, {"pushdown_enabled": "false"})
    assert f'SELECT "id", "v" FROM "{SCHEMA}"."t"' in unpushed
    assert '"t" WHERE' not in unpushed and '"t" LIMIT' not in unpushed
    # As a mere hint, an OR across columns is checked again here, so no limit may go below it.
    only_hints = {"subquery_pushdown_enabled": "false"}
    either = sent("SELECT id FROM t WHERE v = 10 OR id = 1 LIMIT 1", only_hints)
    assert '"v" = 10' in either and '"id" = 1' in either
    assert ") LIMIT" not in either


# Streams and connections


def test_a_limit_leaves_nothing_running_at_the_source(cluster, source):
    sql = "SELECT n FROM endless WHERE n % 2 = 0 LIMIT 3"
    assert len(ask(cluster, source.catalog, sql, DISTRIBUTED)) == 3
    wait_until(lambda: not source.running("endless"))


def test_a_cancel_stops_a_statement_that_has_sent_nothing_yet(cluster, source):
    options = {"catalog": source.catalog, "schema": SCHEMA, "session_properties": DISTRIBUTED}
    with cluster.connect(**options) as connection, ThreadPoolExecutor() as threads:
        cursor = connection.cursor()
        query = threads.submit(lambda: cursor.execute("SELECT n FROM slow").fetchall())
        wait_until(lambda: source.running("slow"))
        cursor.cancel()
        wait_until(lambda: not source.running("slow"))
        query.exception()


def test_a_connection_lost_half_way_fails_the_query(node, source):
    with ThreadPoolExecutor() as threads:
        query = threads.submit(failure, node, source.catalog, "SELECT sum(n) FROM endless")
        source.kill(*wait_until(lambda: source.running("endless")))
        query.result()


def test_half_a_gigabyte_streams_in_bounded_memory(node, source):
    before = memory.resident_mb(node.pids())
    with memory.Peak(node.pids) as peak:
        sql = (
            "SELECT count(*) FROM bulky WHERE starts_with(payload, reverse(substr(payload, 1, 1)))"
        )
        assert ask(node, source.catalog, sql) == [[10_000]]
    assert peak.mb - before < 150


def test_a_pooled_connection_is_reused_until_the_server_closes_it(node, source):
    own_id = {MYSQL: "CAST(connection_id() AS SIGNED)", POSTGRESQL: "pg_backend_pid()"}
    source.run(f"CREATE VIEW own_id AS SELECT {own_id[source.catalog]} AS id")
    catalog = f"{source.catalog}_single"
    [[first]] = ask(node, catalog, "SELECT id FROM own_id LIMIT 1")
    assert ask(node, catalog, "SELECT id FROM own_id") == [[first]]
    source.kill(first)
    assert ask(node, catalog, "SELECT id FROM own_id") != [[first]]


def test_more_scans_than_connections_take_turns_or_fail_but_never_hang(node, source):
    catalog = f"{source.catalog}_single"
    assert ask(node, catalog, "SELECT count(*) FROM l, r, t WHERE l.id = r.id AND r.id = t.id") == [
        [2]
    ]
    both = "SELECT sum(n) FROM (SELECT n FROM slow UNION ALL SELECT abs(n * 1e0) FROM slow)"
    assert "jdbc.connection.pool.maxTotal" in failure(node, f"{source.catalog}_hasty", both)
    wait_until(lambda: not source.running("slow"))


@pytest.mark.parametrize("database", BOTH)
@pytest.mark.parametrize(
    ("variant", "causes"),
    [
        ("denied", ("Access denied", "password authentication failed")),
        ("closed", ("Connection refused",)),
        ("silent", ("no answer in 300ms",)),
    ],
)
def test_a_source_that_cannot_be_used_names_its_catalog_and_no_secret(
    node, database, variant, causes
):
    message = failure(node, f"{database}_{variant}", "SELECT * FROM t")
    assert any(cause in message for cause in causes)
    assert SECRET not in message + node.coordinator.log.read_text()


@pytest.mark.parametrize(
    ("database", "url", "cause"),
    [
        (MYSQL, "jdbc:mysql://{}?sslMode=VERIFY", "'sslMode'"),
        (MYSQL, "jdbc:mariadb://{}/db?useSsl=maybe", "'useSSL'"),
        (POSTGRESQL, "jdbc:postgresql://{}/db?gssEncMode=require", "'gssEncMode'"),
        (POSTGRESQL, "jdbc:postgresql://{}/db?channelBinding=require", "'channelBinding'"),
        (POSTGRESQL, "jdbc:mysql://{}/db", "must be jdbc:postgresql://"),
        (MYSQL, f"jdbc:mysql://{{}},{HOST}/db", "one host"),
    ],
)
def test_a_url_that_cannot_be_honoured_is_refused_and_not_repeated(
    binary, tmp_path, database, url, cause
):
    address = f"test:{SECRET}@{HOST}:{free_ports(1)[0]}"
    catalog = {"connector.name": database, "connection-url": url.format(address)}
    done = shell(binary, write_etc(tmp_path, {"bad": catalog}), "SELECT 1")
    assert done.returncode == 2
    assert "bad.properties: 'connection-url'" in done.stderr
    assert cause in done.stderr
    assert SECRET not in done.stderr
