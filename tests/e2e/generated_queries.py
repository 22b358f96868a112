"""Seeded tables of awkward values, and queries on them of every kind that can be pushed down."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from trino.exceptions import TrinoQueryError

from database_source import POSTGRESQL

TABLES = {"a": 24, "b": 12, "c": 6}
WORDS = ["", "a", "A", "a ", "á", "B", "b", "ss", "ß", "it''s", "50%", "a_b", "a!", "😀", "ab"]
SMALL = ["0", "1", "2", "3", "-1", "-7", "10"]
DAYS = ["1000-01-01", "1969-12-31", "2020-02-29", "2020-03-01", "9999-12-31"]
MOMENTS = ["1969-12-31 23:59:59.999", "2020-02-29 00:00:00", "2020-02-29 12:30:00.5"]
INSTANTS = ["1970-01-01 00:00:01", "2020-03-29 01:30:00", "2020-10-25 00:30:00"]
FLOATS = ["0e0", "-0e0", "1.5e0", "-2.25e0", "0.1e0"]
NO_NUMBERS = ["'NaN'", "'Infinity'", "'-Infinity'"]


def quoted(texts):
    return [f"'{text}'" for text in texts]


# The name, the sort of value, the type in MySQL and in PostgreSQL, and the values.
COLUMNS = [
    ("k", "int", "int", "int", SMALL),
    ("c0", "int", "smallint", "smallint", [*SMALL, "-32768", "32767"]),
    ("c1", "int", "int", "int", [*SMALL, "-2147483648", "2147483647"]),
    ("big", "int", "bigint", "bigint", [*SMALL, str(-(2**63)), str(2**63 - 1), str(2**53 + 1)]),
    ("u", "int", "int unsigned", "oid", ["0", "1", "2", "4294967295"]),
    ("tiny", "int", "tinyint", "smallint", [*SMALL, "127", "-128"]),
    ("m", "dec", "decimal(7, 2)", "numeric(7, 2)", [*SMALL, "0.05", "-0.05", "1.25", "99999.99"]),
    ("wide", "dec", "decimal(30, 6)", "numeric(30, 6)", [*SMALL, "0.000005", "9" * 24 + ".5"]),
    ("n", "dec", "bigint unsigned", "numeric", ["0", "1", "3", str(2**64 - 1)]),
    (
        "s",
        "text",
        "varchar(6) COLLATE utf8mb4_general_ci",
        "varchar(6) COLLATE blind",
        quoted(WORDS),
    ),
    ("t", "text", "varchar(6) COLLATE utf8mb4_bin", 'text COLLATE "en-x-icu"', quoted(WORDS)),
    ("e", "text", "enum('b', 'a', 'B2')", "letter", quoted(["b", "a", "B2"])),
    ("ch", "char", "char(4) CHARSET latin1", "char(4)", quoted(WORDS[:9])),
    ("d", "date", "date", "date", quoted(DAYS)),
    ("ts", "timestamp", "datetime(3)", "timestamp(3)", quoted(MOMENTS)),
    ("tz", "instant", "timestamp(0) NULL", "timestamptz(0)", quoted(INSTANTS)),
    ("f", "float", "double", "float8", [*FLOATS, "1e308"]),
    ("r", "float", "float", "float4", FLOATS),
    ("y", "bool", "bit(1)", "boolean", ["true", "false"]),
]
LITERALS = {
    "int": [*SMALL, "2147483647", "4294967296"],
    "dec": ["0.05", "1.25", "-0.5", "3.", "0.0", "0.333"],
    "text": [*quoted(WORDS), r"'a\'"],
    "char": quoted(WORDS[:9]),
    "date": [f"DATE '{day}'" for day in DAYS],
    "timestamp": [f"TIMESTAMP '{moment}'" for moment in MOMENTS],
    "instant": [
        f"TIMESTAMP '{moment} {zone}'" for moment in INSTANTS[1:] for zone in ("UTC", "Asia/Tokyo")
    ],
    "float": [*FLOATS, "nan()", "infinity()"],
    "bool": ["true", "false"],
}
SORTS = list(LITERALS)
# Each field names the sort of an operand.
FORMS = {
    "int": [
        *(f"({{int}} {sign} {{int}})" for sign in "+-*/%"),
        *("({int} / 3)", "({int} % 4)", "(- {int})", "abs({int})", "length({text})"),
        *(
            "year({date})",
            "month({timestamp})",
            "day({date})",
            "hour({instant} AT TIME ZONE 'Europe/London')",
            "quarter({date})",
        ),
        *("CAST({int} AS smallint)", "CAST({dec} AS integer)", "CAST({int} AS bigint)"),
    ],
    "dec": [
        *(f"({{dec}} {sign} {{dec}})" for sign in "+-*/%"),
        *("({dec} * {int})", "({dec} / 7)", "(- {dec})", "CAST({dec} AS decimal(9, 1))"),
        *("CAST({int} AS decimal(12, 2))", "round({dec})"),
    ],
    "text": [
        *("({text} || {text})", "substr({text}, 2)", "substr({text}, 1, 1)", "upper({text})"),
        *("CAST({char} AS varchar)", "CAST({int} AS varchar)", "trim({text})"),
    ],
    "date": [
        "CAST({timestamp} AS date)",
        "date_trunc('month', {date})",
        "CAST({instant} AT TIME ZONE 'UTC' AS date)",
    ],
    "timestamp": ["CAST({date} AS timestamp)", "date_trunc('day', {timestamp})"],
    "float": ["CAST({int} AS double)", "({float} * {float})", "({float} + 0)"],
}
PATTERNS = ["a%", "_", "%s", "A_", "%!", "á", "a %", r"50\%' ESCAPE '\\"[:-1], "a_b", "__"]
ROW_ERRORS = ("NUMERIC_VALUE_OUT_OF_RANGE", "DIVISION_BY_ZERO", "INVALID_CAST_ARGUMENT")
FRAMES = ["", "ROWS 1 PRECEDING", "ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING", "RANGE CURRENT ROW"]


def contents(has_nan):
    """The literals of each of `TABLES`. Their `id` is a key, and every other column has NULLs."""
    rng = random.Random(1)
    pools = [
        [*values, *NO_NUMBERS * (has_nan and sort == "float"), "NULL", "NULL"]
        for _, sort, _, _, values in COLUMNS
    ]
    return {
        table: [[str(row), *map(rng.choice, pools)] for row in range(count)]
        for table, count in TABLES.items()
    }


def fill(source):
    is_postgresql = source.catalog == POSTGRESQL
    if is_postgresql:
        source.run("CREATE TYPE letter AS ENUM ('b', 'a', 'B2')")
        blind = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        source.run(f"CREATE COLLATION blind ({blind})")
    columns = ", ".join(f"{name} {types[is_postgresql]}" for name, _, *types, _ in COLUMNS)
    for table, literals in contents(has_nan=is_postgresql).items():
        rows = (f"({', '.join(row)})" for row in literals)
        source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, {columns})")
        source.run(f"INSERT INTO {table} VALUES {', '.join(rows)}")
        source.run(f"ANALYZE {'' if is_postgresql else 'TABLE'} {table}")
    # An index lookup converts a value by other rules than a comparison does.
    for name, *_ in COLUMNS:
        source.run(f"CREATE INDEX by_{name} ON b ({name})")


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.aliases = []

    def __getitem__(self, sort):
        return self.value(sort, self.depth - 1)

    def column(self, sort, alias=None):
        names = [name for name, own, *_ in COLUMNS if own == sort]
        return f"{alias or self.rng.choice(self.aliases)}.{self.rng.choice(names)}"

    def operand(self, sort, depth):
        return (
            self.rng.choice(LITERALS[sort]) if self.rng.random() < 0.4 else self.value(sort, depth)
        )

    def value(self, sort=None, depth=1):
        rng, sort = self.rng, sort or self.rng.choice(SORTS + ["int", "dec", "text"] * 2)
        if depth <= 0 or rng.random() < 0.45:
            return self.column(sort)
        if sort == "bool":
            return self.test(depth)
        if sort in FORMS and rng.random() < 0.7:
            form, self.depth = rng.choice(FORMS[sort]), depth
            return form.format_map(self)
        one, other = self.value(sort, depth - 1), self.operand(sort, depth - 1)
        choice = f"CASE WHEN {self.test(depth - 1)} THEN {one}"
        return rng.choice(
            [
                f"coalesce({one}, {other})",
                f"nullif({one}, {other})",
                f"{choice} END",
                f"{choice} ELSE {other} END",
            ]
        )

    def test(self, depth=1):
        rng = self.rng
        if depth > 0 and rng.random() < 0.3:
            word, negation = rng.choice(["AND", "OR"]), rng.choice(["", "", "NOT "])
            return f"({negation}({self.test(depth - 1)} {word} {self.test(depth - 1)}))"
        sort = rng.choice(SORTS + ["int", "text"] * 2)
        other_sort = rng.choice(["int", "dec"]) if sort == "int" else sort
        one, other = self.value(sort, depth), self.operand(other_sort, depth)
        listed = ", ".join(rng.choices(LITERALS[sort], k=4))
        tests = [f"{operator} {other}" for operator in ("=", "=", "<>", "<", "<=", ">", ">=")]
        tests += [f"IN ({listed})", f"NOT IN ({listed})", "IS NULL", "IS NOT NULL"]
        tests += [f"IS DISTINCT FROM {other}", f"BETWEEN {other} AND {self.operand(sort, 0)}"]
        if sort in ("text", "char"):
            tests += [f"{word} '{rng.choice(PATTERNS)}'" for word in ("LIKE", "LIKE", "NOT LIKE")]
        return f"({one} {rng.choice(tests)})"

    def aggregate(self, over=""):
        rng = self.rng
        exact = self.value(rng.choice(["int", "dec"]))
        distinct = "" if over else rng.choice(["", "", "DISTINCT "])
        counted = self.value()
        # The last digits of a sum of large doubles depend on the order of its terms.
        averaged = rng.choice([self.value("dec"), rng.choice(self.aliases) + ".c1"])
        call = rng.choice(
            [
                "count(*)",
                f"count({distinct}{counted})",
                f"sum({distinct}{exact})",
                f"avg({distinct}{averaged})",
                f"min({self.value()})",
                f"max({self.value()})",
                f"bool_or({self.test(0)})",
            ]
        )
        is_filtered = not over and rng.random() < 0.15
        return call + (f" FILTER (WHERE {self.test(0)})" if is_filtered else over)

    def order(self, key):
        return key + self.rng.choice(["", " DESC", " NULLS FIRST", " DESC NULLS FIRST"])

    def table(self, alias):
        """Some are subqueries, whose clauses must stay apart from those around them."""
        rng, name = self.rng, self.rng.choice(list(TABLES))
        outer, self.aliases = self.aliases, [name]
        others = ", ".join(column for column, *_ in COLUMNS[1:])
        subqueries = [
            f"SELECT * FROM {name} WHERE {self.test(0)}",
            f"SELECT * FROM {name} ORDER BY {self.order(self.value(depth=0))}, id LIMIT 5",
            f"SELECT id, {rng.choice(['1', 'coalesce(k, 2)'])} AS k, {others} FROM {name}",
        ]
        self.aliases = [*outer, alias]
        return f"({rng.choice(subqueries)}) {alias}" if rng.random() < 0.3 else f"{name} {alias}"

    def pairing(self, one, other):
        sort = self.rng.choice(SORTS + ["int", "text"] * 3)
        equals = self.rng.choice(["="] * 6 + ["IS NOT DISTINCT FROM", "<"])
        return f"{self.column(sort, one)} {equals} {self.column(sort, other)}"

    def rows(self):
        """A FROM clause, and perhaps a WHERE."""
        rng, self.aliases = self.rng, []
        sql = f"FROM {self.table('x')}"
        for alias in "yz"[: rng.choice([0, 0, 0, 1, 1, 2])]:
            earlier, kind = (
                rng.choice(self.aliases),
                rng.choice(["", "", "LEFT", "LEFT", "RIGHT", "FULL"]),
            )
            sql += f" {kind} JOIN {self.table(alias)} ON {self.pairing(earlier, alias)}"
            sql += f" AND {self.test(0)}" if rng.random() < 0.3 else ""
        sort, other = rng.choice(["int", "text", "date"]), rng.choice(list(TABLES))
        subqueries = [
            f"EXISTS (SELECT 1 FROM {other} w WHERE {self.pairing('x', 'w')})",
            f"{self.column(sort)} IN (SELECT {self.column(sort, other)} FROM {other})",
        ]
        filters = [self.test(), self.test(), rng.choice(["", "NOT "]) + rng.choice(subqueries)]
        return sql + rng.choice(["", f" WHERE {rng.choice(filters)}"])

    def query(self):
        """The text, and whether its rows have one order."""
        rng, rows = self.rng, self.rows()
        ids = ", ".join(f"{alias}.id" for alias in self.aliases)
        match rng.choice(["rows", "rows", "groups", "groups", "total", "top", "window", "union"]):
            case "rows":
                return f"SELECT {self.value(depth=2)} {rows}", False
            case "groups":
                keys = [self.value() for _ in range(rng.choice([1, 1, 2]))]
                calls = f"{self.aggregate()}, {self.aggregate()}"
                having = rng.choice(
                    ["", "", " HAVING count(*) > 1", f" HAVING max({self.column('int')}) > 1"]
                )
                positions = ", ".join(str(n + 1) for n in range(len(keys)))
                return (
                    f"SELECT {', '.join(keys)}, {calls} {rows} GROUP BY {positions}{having}",
                    False,
                )
            case "total":
                total = f"SELECT {self.aggregate()} AS v {rows}"
                return rng.choice([total, total, f"SELECT count(*), 1 FROM ({total})"]), False
            case "top":
                keys = f"{self.order(self.value())}, {ids}"
                value, offset = self.value(), rng.choice(["", "OFFSET 2"])
                return f"SELECT {ids}, {value} {rows} ORDER BY {keys} {offset} LIMIT 4", True
            case "window":
                groups = rng.choice(["", f"PARTITION BY {self.value(depth=0)}"])
                peers = f"{groups} ORDER BY {self.order(self.value(depth=0))}"
                rank = rng.choice(["rank", "dense_rank"])
                by_position = rng.choice(["row_number()", "ntile(3)", f"lag({self.value()})"])
                calls = [
                    f"{rank}() OVER ({peers})",
                    f"{by_position} OVER ({peers}, {ids})",
                    self.aggregate(f" OVER ({peers}, {ids} {rng.choice(FRAMES)})"),
                    self.aggregate(f" OVER ({rng.choice([groups, peers])})"),
                ]
                top = f"SELECT * FROM (SELECT x.id, {calls[0]} AS place {rows}) WHERE place < 3"
                return rng.choice([*(f"SELECT {ids}, {call} {rows}" for call in calls), top]), False
            case _:
                sort = rng.choice(SORTS)
                first = f"SELECT {self.value(sort)} {rows}"
                rows = self.rows()
                word = rng.choice(["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"])
                return f"{first} {word} SELECT {self.value(sort)} {rows}", False


def outcome(server, catalog, schema, sql, is_ordered=False, **session):
    """The rows, or the name of the error."""
    options = {"catalog": catalog, "schema": schema, "timezone": "America/St_Johns"}
    with server.connect(
        **options, legacy_primitive_types=True, session_properties=session
    ) as connection:
        try:
            rows = [tuple(row) for row in connection.cursor().execute(sql).fetchall()]
        except TrinoQueryError as error:
            return f"{error.error_name}: {error.message}"
    return rows if is_ordered else Counter(rows)


def compare(server, catalog, schema, seeds):
    """Runs each seed's query with pushdown on and off. Gives what differs, and counts the rest."""

    def run(seed):
        sql, is_ordered = Generator(seed).query()
        on = outcome(server, catalog, schema, sql, is_ordered)
        off = outcome(server, catalog, schema, sql, is_ordered, pushdown_enabled="false")
        # One side of a join is not read if the other is empty, and the plan chooses the sides.
        if not off and isinstance(on, str) and on.startswith(ROW_ERRORS) and " JOIN " in sql:
            return "spared"
        if not isinstance(off, str):
            return (
                ("answered" if off else "empty")
                if on == off
                else f"seed {seed}: {sql}\non: {on}\noff: {off}"
            )
        if not off.startswith(ROW_ERRORS):
            return f"seed {seed}: {sql}\noff: {off}"
        # A row that fails may never be looked at, if a filter or a join drops it sooner.
        return "failed" if isinstance(on, str) else "spared"

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(run, seeds))
    return [it for it in results if it.startswith("seed")], Counter(it.split()[0] for it in results)
