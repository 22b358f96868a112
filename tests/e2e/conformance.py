"""The checks that every connector must pass, with DuckDB's answers on the same rows.

A connector takes part with an `Entry`, which declares its abilities and gets a `Sample` into its
source. A test file derives a class from `Suite`, and has a fixture `subject` for each `Subject`.
Every scan here is planned once for each connector, so a filter often tests several things.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Flag, auto

import pyarrow as pa
import pytest
from trino.exceptions import TrinoQueryError

from bench import duck
from lake_catalog import ALL_OFF, Catalog

SCHEMA = "conformance"
SPREAD = {"force_distributed": True}


class Can(Flag):
    """What is not declared must be refused with `NOT_SUPPORTED`."""

    ONLY_READ = 0
    CREATE_SCHEMA = auto()
    CREATE_TABLE = auto()
    NOT_NULL = auto()
    INSERT = auto()
    DELETE = auto()
    UPDATE = auto()
    MERGE = auto()
    RENAME_TABLE = auto()
    ADD_COLUMN = auto()
    RENAME_COLUMN = auto()
    DROP_COLUMN = auto()
    COMMENT = auto()
    CREATE_VIEW = auto()

    WRITE = CREATE_SCHEMA | CREATE_TABLE | INSERT
    CHANGE_ROWS = DELETE | UPDATE | MERGE
    ALTER = RENAME_TABLE | ADD_COLUMN | RENAME_COLUMN | DROP_COLUMN


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    # Filters compare with this, and with the column's least and greatest values.
    pivot: object

    def literal(self, value):
        if value is None:
            return f"CAST(NULL AS {self.type})"
        text = "'" + str(value).replace("'", "''") + "'"
        return f"CAST({text} AS {self.type})"


@dataclass(frozen=True)
class Sample:
    """Some or all columns of a table. The first is unique and never NULL, and the last is text."""

    schema: str
    table: str
    columns: list[Column]
    rows: list[tuple]

    @property
    def names(self):
        return [column.name for column in self.columns]

    @property
    def definitions(self):
        return ", ".join(f"{column.name} {column.type}" for column in self.columns)

    @property
    def text(self):
        """The first column of text after the key. In `EDGES`, collations disagree on it."""
        return next(column for column in self.columns[1:] if "char" in column.type)

    def query(self, rows=slice(None)):
        """Gives the rows in either engine."""
        literals = (map(Column.literal, self.columns, row) for row in self.rows[rows])
        values = ", ".join(f"({', '.join(row)})" for row in literals)
        return f"SELECT * FROM (VALUES {values}) AS v ({', '.join(self.names)})"

    def arrow(self):
        with duck.connect() as duckdb:
            return pa.table(duckdb.sql(self.query()))


def _edges():
    # The first value is the pivot. Lists are repeated, and their lengths mix the rows.
    ids = [0, -(2**63), 2**63 - 1, -256, -255, -2, -1, *range(1, 12), 127, 128, 255, 256, 2**32]
    prices = map(Decimal, ["10.50", "-9999999.99", "9999999.99", "0.00", "-0.01", "10.49", "9.00"])
    words = ["ann", "Ann", "ann ", "anna", "", "ánn", "it's", "a%n", "a\\n", "Z", "ｚ", "😀"]  # noqa: RUF001
    days = map(date.fromisoformat, ["1970-01-01", "1969-12-31", "1600-02-29", "9999-12-31"])
    times = ["2024-02-29 12:00:00.123", "2024-02-29 12:00:00.124", "1969-12-31 23:59:59.999"]
    values = {
        ("id", "bigint"): ids,
        ("flag", "boolean"): [True, False, None],
        ("small", "integer"): [-1, None, -(2**31), 2**31 - 1, 0, 10, 9],
        ("ratio", "double"): [0.1, -2.5e300, None, 1e-300, 0.0, 0.30000000000000004],
        ("price", "decimal(9,2)"): [*prices, None],
        ("day", "date"): [*days, None],
        ("seen", "timestamp(3)"): [*map(datetime.fromisoformat, times), None],
        ("word", "varchar"): [*words, None],
        ("kind", "varchar"): ["m", None, "a/b=c", "z", "m"],
    }
    columns = [Column(name, ty, them[0]) for (name, ty), them in values.items()]
    rows = [tuple(them[at % len(them)] for them in values.values()) for at in range(len(ids))]
    return Sample(SCHEMA, "sample", columns, rows)


EDGES = _edges()


def by_sql(properties=""):
    """Loads the sample with the connector's own statements, in two writes."""

    def load(subject):
        subject.rows(f"CREATE SCHEMA {subject.schema}")
        even, odd = (subject.sample.query(slice(start, None, 2)) for start in (0, 1))
        subject.rows(f"CREATE TABLE {subject.table} {properties} AS {even}")
        subject.rows(f"INSERT INTO {subject.table} {odd}")

    return load


@dataclass(frozen=True)
class Entry:
    catalog: str
    can: Can
    # Puts `EDGES` into the source. One that has only rows of its own returns a sample of them.
    load: Callable[["Subject"], Sample | None]
    # Where a connector's page says that it departs from the others.
    drop_leaves_rows: bool = False
    failed_insert_leaves_rows: bool = False
    renamed_column_is_null: bool = False
    sample_is_a_view: bool = False


class Subject(Catalog):
    """An entry's catalog on a running cluster, and a DuckDB with tables of the same names."""

    def __init__(self, port, entry):
        super().__init__(port, entry.catalog)
        self.entry, self.sample = entry, EDGES
        self.sample = entry.load(self) or EDGES
        self.duckdb = duck.connect()
        self.duckdb.execute(f"CREATE TABLE {self.sample.table} AS {self.sample.query()}")
        self.key, *_, self.last = self.sample.columns
        self.text, self.names = self.sample.text, ", ".join(self.sample.names)

    @property
    def schema(self):
        return f"{self.name}.{self.sample.schema}"

    @property
    def table(self):
        return f"{self.schema}.{self.sample.table}"

    def can(self, ability):
        return ability in self.entry.can

    def expected(self, sql):
        return self.duckdb.execute(sql.replace(f"{self.schema}.", "")).fetchall()

    def ends(self, column):
        """The literals of the column's least value, its pivot and its greatest."""
        sql = f"SELECT min({column.name}), max({column.name}) FROM {self.table}"
        [(least, greatest)] = self.expected(sql)
        return map(column.literal, (least, column.pivot, greatest))

    def has(self, sql, expected, ordered=False, **session):
        rows = self.rows(sql, **session)
        ours, theirs = Counter(rows), Counter(expected)
        assert rows == expected if ordered else ours == theirs, (
            f"{sql}\nwith {session}\nunexpected: {list(ours - theirs)[:9]}\n"
            f"missing: {list(theirs - ours)[:9]}\nthe first rows: {rows[:3]}"
        )

    def agrees(self, sql, ordered=False):
        """The answer is DuckDB's with pushdown on both workers, and without it."""
        for session in (SPREAD, ALL_OFF):
            self.has(sql, self.expected(sql), ordered, **session)

    def holds_its_rows(self, table, columns=None):
        sql = f"SELECT {columns or self.names} FROM {table}"
        self.has(sql, self.expected(sql))

    def tries(self, ability, sql):
        """Runs the statement if the ability is declared, and else checks that it is refused."""
        if self.can(ability):
            self.rows(sql)
        else:
            self.assert_fails(sql, "NOT_SUPPORTED")
        return self.can(ability)

    def changes(self, ability, sql):
        """The same, and DuckDB follows. Where it counts the rows, the counts must be equal."""
        if not self.can(ability):
            return self.tries(ability, sql)
        ours, theirs = self.rows(sql, **SPREAD), self.expected(sql)
        assert not theirs or ours == theirs, f"{sql} gave {ours}, not {theirs}"
        return True

    def tables(self):
        return {name for (name,) in self.rows(f"SHOW TABLES FROM {self.schema}")}

    def columns(self, table):
        return [name for name, *_ in self.rows(f"DESCRIBE {table}")]

    @contextmanager
    def scratch(self, name, abilities):
        """A copy of the sample in both engines, or the sample if all of these must be refused."""
        if not (self.can(Can.CREATE_TABLE) and self.entry.can & abilities):
            yield self.table
            return
        table = f"{self.schema}.{name}"
        self.changes(Can.CREATE_TABLE, f"CREATE TABLE {table} AS SELECT * FROM {self.table}")
        yield table
        self.changes(Can.CREATE_TABLE, f"DROP TABLE IF EXISTS {table}")


def each_of(subject, tests):
    """One query that scans the sample once for each test, which is cheaper than many."""
    scans = (
        f"SELECT {number}, {subject.key.name} FROM {subject.table} WHERE {test}"
        for number, test in enumerate(tests)
    )
    return "\nUNION ALL ".join(scans)


class Suite:
    def test_the_listings_agree(self, subject):
        sample, catalog = subject.sample, subject.name
        assert (catalog,) in subject.rows("SHOW CATALOGS")
        assert (sample.schema,) in subject.rows(f"SHOW SCHEMAS FROM {catalog}")
        subject.has(
            f"""SELECT catalog_name FROM {catalog}.information_schema.schemata
            WHERE schema_name = '{sample.schema}'""",
            [(catalog,)],
        )

        tables = subject.tables()
        assert sample.table in tables
        kind = "VIEW" if subject.entry.sample_is_a_view else "BASE TABLE"
        subject.has(
            f"""SELECT table_name, table_type FROM {catalog}.information_schema.tables
            WHERE table_schema = '{sample.schema}'""",
            [(name, kind) for name in tables],
        )

        described = [row[:2] for row in subject.rows(f"DESCRIBE {subject.table}")]
        # A source may have its own lengths and precisions.
        types = [(name, ty.split("(")[0]) for name, ty in described if name in sample.names]
        assert sorted(types) == sorted((it.name, it.type.split("(")[0]) for it in sample.columns)
        for listing in (
            f"""SELECT column_name, data_type FROM {catalog}.information_schema.columns
            WHERE table_schema = '{sample.schema}'""",
            f"""SELECT column_name, type_name FROM system.jdbc.columns
            WHERE table_cat = '{catalog}' AND table_schem = '{sample.schema}'""",
        ):
            sql = f"{listing} AND table_name = '{sample.table}' ORDER BY ordinal_position"
            subject.has(sql, described, ordered=True)

    def test_a_missing_object_is_named(self, subject):
        for sql, error in {
            f"SHOW TABLES FROM {subject.name}.absent": "SCHEMA_NOT_FOUND",
            f"SELECT * FROM {subject.name}.absent.t": "SCHEMA_NOT_FOUND",
            f"DROP SCHEMA {subject.name}.absent": "SCHEMA_NOT_FOUND",
            f"SELECT * FROM {subject.schema}.absent": "TABLE_NOT_FOUND",
            f"DESCRIBE {subject.schema}.absent": "TABLE_NOT_FOUND",
            f"INSERT INTO {subject.schema}.absent VALUES 1": "TABLE_NOT_FOUND",
            f"DROP TABLE {subject.schema}.absent": "TABLE_NOT_FOUND",
            f"SELECT absent FROM {subject.table}": "COLUMN_NOT_FOUND",
        }.items():
            subject.assert_fails(sql, error, "absent")
        listing = f"SELECT table_name FROM {subject.name}.information_schema.columns"
        subject.has(f"{listing} WHERE table_schema = 'absent'", [])

    def test_projections(self, subject):
        last, key = subject.last.name, subject.key.name
        for columns in (f"{last}, {subject.names}", "count(*)"):
            subject.agrees(f"SELECT {columns} FROM {subject.table}")
        subject.holds_its_rows(subject.table, key)

    def test_values_and_ranges_of_each_column(self, subject):
        tests = []
        for column in subject.sample.columns:
            name, (least, pivot, greatest) = column.name, subject.ends(column)
            tests.append(f"{name} IN ({pivot}, {greatest}, NULL)")
            tests.append(f"({name} > {least} AND {name} <= {pivot}) OR {name} IS NULL")
        sql = each_of(subject, tests)
        subject.has(sql, subject.expected(sql))

    def test_each_kind_of_filter(self, subject):
        key, text, last = subject.key, subject.text, subject.last
        (_, middle, top), word = subject.ends(key), text.literal(text.pivot)
        tests = [
            f"{text.name} = {word}",
            f"{text.name} NOT IN ({word}, 'absent')",
            f"{text.name} LIKE '{text.pivot[:2]}%'",
            f"{key.name} BETWEEN {middle} AND {top} AND {last.name} IS NOT NULL",
            f"{key.name} < {middle} OR {last.name} <> {last.literal(last.pivot)}",
        ]
        subject.agrees(each_of(subject, tests))

    def test_a_limit_counts_the_rows_that_pass(self, subject):
        text = subject.text
        # The second filter is left to the engine by most sources.
        for test in ("true", f"reverse(CAST({text.name} AS varchar)) <> '{text.pivot[::-1]}'"):
            sql = f"SELECT {subject.key.name} FROM {subject.table} WHERE {test}"
            passing = set(subject.expected(sql))
            for session in (SPREAD, ALL_OFF):
                rows = subject.rows(f"{sql} LIMIT 7", **session)
                assert len(rows) == len(passing & set(rows)) == 7, f"{sql} with {session}: {rows}"

    def test_top_n(self, subject):
        key, text = subject.key.name, subject.text.name
        for order in (f"{key} DESC OFFSET 1 LIMIT 3", f"{text} NULLS FIRST, {key} LIMIT 9"):
            subject.agrees(f"SELECT {key} FROM {subject.table} ORDER BY {order}", ordered=True)

    def test_aggregation(self, subject):
        columns = subject.sample.columns
        calls = [f"{('min', 'max')[at % 2]}({it.name})" for at, it in enumerate(columns)]
        calls += [f"sum({it.name})" for it in columns if it.type.startswith(("integer", "decimal"))]
        calls += ["count(*)", f"count({subject.last.name})"]
        subject.agrees(
            f"SELECT {subject.text.name}, {', '.join(calls)} FROM {subject.table} GROUP BY 1"
        )

    def test_a_join_filters_the_scan_by_its_keys(self, subject):
        for column in (subject.key, subject.last):
            keys = ", ".join(f"({it})" for it in (*subject.ends(column), "NULL"))
            sql = f"""SELECT {subject.key.name}, wanted FROM {subject.table}
                JOIN (VALUES {keys}) AS v (wanted) ON {column.name} = wanted"""
            subject.has(sql, subject.expected(sql), **SPREAD)
        subject.has(sql, subject.expected(sql), **ALL_OFF)
        plan = subject.value(f"EXPLAIN {sql}", **SPREAD)
        assert "dynamic_filters=" in plan, plan

    def test_create_and_drop_schema(self, subject):
        name = f"{SCHEMA}_new"
        schema, listing = (
            f"{subject.name}.{name}",
            f"SHOW SCHEMAS FROM {subject.name} LIKE '{name}'",
        )
        if subject.tries(Can.CREATE_SCHEMA, f"CREATE SCHEMA {schema}"):
            subject.has(listing, [(name,)])
            subject.has(f"SHOW TABLES FROM {schema}", [])
            subject.assert_fails(f"CREATE SCHEMA {schema}", "SCHEMA_ALREADY_EXISTS")
            subject.rows(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            subject.rows(f"DROP SCHEMA {schema}")
        subject.has(listing, [])
        refusal = "SCHEMA_NOT_EMPTY" if subject.can(Can.CREATE_SCHEMA) else "NOT_SUPPORTED"
        subject.assert_fails(f"DROP SCHEMA {subject.schema}", refusal)

    def test_create_and_drop_table(self, subject):
        table = f"{subject.schema}.created"
        create = f"CREATE TABLE {table} ({subject.sample.definitions})"
        if subject.tries(Can.CREATE_TABLE, create):
            assert "created" in subject.tables()
            assert subject.columns(table) == subject.sample.names
            subject.assert_fails(create, "TABLE_ALREADY_EXISTS")
            subject.rows(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT * FROM {subject.table}")
            subject.has(f"SELECT * FROM {table}", [])
            subject.assert_fails(create.replace(table, f"{subject.name}.no.t"), "NOT_FOUND")
            subject.rows(f"DROP TABLE {table}")
        else:
            refusal = "GENERIC_USER_ERROR" if subject.entry.sample_is_a_view else "NOT_SUPPORTED"
            subject.assert_fails(f"DROP TABLE {subject.table}", refusal)
        assert "created" not in subject.tables()

    def test_create_table_as(self, subject):
        table = f"{subject.schema}.copied"
        create = f"CREATE TABLE {table} AS SELECT {subject.names} FROM {subject.table}"
        if subject.changes(Can.CREATE_TABLE, create):
            subject.holds_its_rows(table, "*")
            subject.rows(f"DROP TABLE {table}")
            subject.rows(f"{create} WITH NO DATA")
            left = subject.sample.rows if subject.entry.drop_leaves_rows else []
            subject.has(f"SELECT * FROM {table}", left)
            subject.rows(f"DROP TABLE {table}")

    def test_not_null(self, subject):
        table = f"{subject.schema}.strict"
        if subject.tries(Can.NOT_NULL, f"CREATE TABLE {table} (id bigint, n bigint NOT NULL)"):
            # A database's refusal has the name of any of its errors.
            with pytest.raises(TrinoQueryError, match=r"(?i)\bnull\b"):
                subject.rows(f"INSERT INTO {table} VALUES (1, 1), (2, NULL)")
            subject.has(f"SELECT * FROM {table}", [])
            subject.rows(f"DROP TABLE {table}")

    def test_insert(self, subject):
        key, last = subject.key, subject.last
        with subject.scratch("inserted", Can.INSERT) as table:
            rows = ", ".join(f"('new', {key.literal(number)})" for number in (1000, 1001))
            subject.changes(
                Can.INSERT, f"INSERT INTO {table} ({last.name}, {key.name}) VALUES {rows}"
            )
            none = f"SELECT {subject.names} FROM {table} WHERE {last.name} = 'absent'"
            subject.changes(Can.INSERT, f"INSERT INTO {table} ({subject.names}) {none}")
            if subject.can(Can.INSERT):
                subject.holds_its_rows(table)

    def test_delete_update_and_merge(self, subject):
        key, last = subject.key, subject.last
        pivot, new = key.literal(key.pivot), key.literal(1000)
        with subject.scratch("changed", Can.CHANGE_ROWS) as table:
            for ability, sql in (
                (Can.DELETE, f"DELETE FROM {table} WHERE {key.name} < {pivot}"),
                (Can.DELETE, f"DELETE FROM {table} WHERE {last.name} > {last.literal(last.pivot)}"),
                (Can.UPDATE, f"UPDATE {table} SET {last.name} = 'set' WHERE {last.name} IS NULL"),
                (
                    Can.MERGE,
                    f"""MERGE INTO {table} USING (VALUES ({pivot}), ({new})) AS v (k)
                    ON {key.name} = k
                    WHEN MATCHED THEN UPDATE SET {last.name} = 'merged'
                    WHEN NOT MATCHED THEN INSERT ({key.name}) VALUES (k)""",
                ),
            ):
                subject.changes(ability, sql)
            if subject.entry.can & Can.CHANGE_ROWS:
                subject.holds_its_rows(table)
            if subject.changes(Can.DELETE, f"DELETE FROM {table}"):
                subject.has(f"SELECT count(*) FROM {table}", [(0,)])

    def test_rename_table(self, subject):
        renamed = f"{subject.schema}.renamed"
        with subject.scratch("unrenamed", Can.RENAME_TABLE) as table:
            if subject.changes(Can.RENAME_TABLE, f"ALTER TABLE {table} RENAME TO {renamed}"):
                assert subject.tables() & {"unrenamed", "renamed"} == {"renamed"}
                subject.holds_its_rows(renamed)
                taken = f"ALTER TABLE {renamed} RENAME TO {subject.table}"
                subject.assert_fails(taken, "TABLE_ALREADY_EXISTS")
                subject.rows(f"DROP TABLE {renamed}")

    def test_add_rename_and_drop_column(self, subject):
        (key, second), text = subject.sample.names[:2], subject.text.name
        with subject.scratch("altered", Can.ALTER) as table:
            alter, names = f"ALTER TABLE {table}", subject.columns(table)
            if subject.changes(Can.ADD_COLUMN, f"{alter} ADD COLUMN added bigint"):
                names.append("added")
                subject.assert_fails(f"{alter} ADD COLUMN added bigint", "COLUMN_ALREADY_EXISTS")
                subject.changes(Can.INSERT, f"INSERT INTO {table} ({key}, added) VALUES (1000, 7)")
            if subject.changes(Can.RENAME_COLUMN, f"{alter} RENAME COLUMN {text} TO renamed"):
                names[names.index(text)] = "renamed"
                if subject.entry.renamed_column_is_null:
                    subject.expected(f"UPDATE {table} SET renamed = NULL")
            if subject.changes(Can.DROP_COLUMN, f"{alter} DROP COLUMN {second}"):
                names.remove(second)
                subject.assert_fails(f"{alter} DROP COLUMN {second}", "COLUMN_NOT_FOUND")
            assert subject.columns(table) == names
            if subject.entry.can & Can.ALTER:
                subject.holds_its_rows(table, "*")

    def test_comments(self, subject):
        kind, last = "VIEW" if subject.entry.sample_is_a_view else "TABLE", subject.last.name
        with subject.scratch("commented", Can.COMMENT) as table:
            for literal, text in (("'it''s é'", "it's é"), ("NULL", "")):
                if subject.tries(Can.COMMENT, f"COMMENT ON {kind} {table} IS {literal}"):
                    shown = subject.value(f"SHOW CREATE {kind} {table}")
                    assert ("COMMENT 'it''s é'" in shown) == bool(text), shown
                if subject.tries(Can.COMMENT, f"COMMENT ON COLUMN {table}.{last} IS {literal}"):
                    comments = {row[0]: row[3] for row in subject.rows(f"DESCRIBE {table}")}
                    assert comments[last] == text, comments
                    subject.rows(f"COMMENT ON COLUMN {table}.{last} IS NULL")

    def test_views(self, subject):
        view, key = f"{subject.schema}.viewed", subject.key
        query = f"SELECT {subject.names} FROM {subject.table}"
        if subject.changes(Can.CREATE_VIEW, f"CREATE VIEW {view} AS {query}"):
            assert "viewed" in subject.tables()
            subject.assert_fails(f"CREATE VIEW {view} AS {query}", "TABLE_ALREADY_EXISTS")
            narrower = f"{query} WHERE {key.name} > {key.literal(key.pivot)}"
            subject.changes(Can.CREATE_VIEW, f"CREATE OR REPLACE VIEW {view} AS {narrower}")
            subject.holds_its_rows(view, "*")
            subject.rows(f"DROP VIEW {view}")
        assert "viewed" not in subject.tables()

    def test_a_failed_write_leaves_nothing(self, subject):
        def fails(ability, sql):
            error = "DIVISION_BY_ZERO" if subject.can(ability) else "NOT_SUPPORTED"
            subject.assert_fails(sql, error, batch_size=2, **SPREAD)

        key, last = subject.key, subject.last
        # Many rows reach the writers before the one that cannot be computed.
        rows = f"""SELECT CAST(n AS {key.type}) AS {key.name},
            CAST(1 / (1040 - n) AS varchar) AS {last.name}
            FROM UNNEST(sequence(1000, 1040)) AS t (n)"""
        with subject.scratch("unharmed", Can.INSERT) as table:
            before = subject.tables()
            fails(Can.CREATE_TABLE, f"CREATE TABLE {subject.schema}.failed AS {rows}")
            fails(Can.INSERT, f"INSERT INTO {table} ({key.name}, {last.name}) {rows}")
            assert subject.tables() == before
            if subject.entry.failed_insert_leaves_rows:
                others = f"SELECT * FROM {table} WHERE {key.name} NOT BETWEEN 1000 AND 1039"
                subject.has(others, subject.expected(others))
            else:
                subject.holds_its_rows(table)
