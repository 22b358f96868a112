"""Seeded writes to a lake table, made in DuckDB too, and seeded filters on it."""

import random

import duckdb

COLUMNS = "id integer, k bigint, word varchar, shade integer, price decimal(7, 2), day date"
INDEXED = ("k", "word", "shade", "day")
KINDS = ("bloom", "minmax", "bitmap", "btree")
ALL_OFF = {
    "heuristicindex_filter_enabled": False,
    "data_cache_enabled": False,
    "metadata_cache_enabled": False,
    "plan_cache_enabled": False,
    "aggregate_cache_enabled": False,
    "split_affinity_enabled": False,
    "enable_star_tree_index": False,
}
ALL_ON = {"aggregate_cache_enabled": True}
CUBE = """AGGREGATIONS = (count(*), sum(price), min(k), count(DISTINCT word)),
    GROUP = (shade, day, part), format = 'PARQUET'"""


class Twins:
    """The table `name` of a catalog, partitioned by `part`, and `t` in DuckDB."""

    def __init__(self, catalog, name, seed):
        self.catalog, self.name, self.rng = catalog, name, random.Random(seed)
        self.duckdb = duckdb.connect()
        self.duckdb.execute(f"CREATE TABLE t ({COLUMNS}, part integer)")
        self.made, self.dashboard = 0, []

    def value(self, column):
        number = self.rng.randrange(400)
        return {
            "k": str(number * 1_000_003 - 2**27),
            "word": f"'{self.rng.choice(['', 'é', 'Z'])}{number % 60}'",
            "shade": str(number % 9),
            "day": f"DATE '2024-0{1 + number % 3}-{10 + number % 17}'",
            "part": str(number % 3),
        }[column]

    def new_rows(self, part=None):
        rows, shade = [], self.value("shade")
        for _ in range(self.rng.randrange(20, 90)):
            self.made += 1
            cells = {column: self.value(column) for column in (*INDEXED, "part")}
            cells["shade"] = shade if self.rng.random() < 0.8 else cells["shade"]
            if self.rng.random() < 0.05:
                cells[self.rng.choice(INDEXED)] = "NULL"
            cells["part"] = cells["part"] if part is None else part
            row = "({}, {k}, {word}, {shade}, {}.25, {day}, {part})"
            rows.append(row.format(self.made, self.made % 50, **cells))
        return f"VALUES {', '.join(rows)}"

    def change(self, sql):
        self.catalog.rows(sql.format(self.name))
        self.duckdb.execute(sql.format("t"))

    def insert(self):
        self.change("INSERT INTO {} " + self.new_rows())

    def overwrite(self):
        part = self.value("part")
        rows = self.new_rows(part)
        self.catalog.rows(f"INSERT OVERWRITE {self.name} {rows}")
        self.duckdb.execute(f"DELETE FROM t WHERE part = {part}; INSERT INTO t {rows}")

    def delete(self):
        self.change(f"DELETE FROM {{}} WHERE shade = {self.value('shade')} AND id % 2 = 0")

    def update(self):
        self.change(f"UPDATE {{}} SET k = {self.value('k')} WHERE word = {self.value('word')}")

    def optimize(self):
        self.catalog.rows(f"ALTER TABLE {self.name} EXECUTE optimize")

    def test(self, columns=(*INDEXED, "k", "part"), depth=2):
        rng = self.rng
        if depth and rng.random() < 0.6:
            one, other = (self.test(columns, depth - 1) for _ in range(2))
            return f"({one} {rng.choice(['AND', 'OR'])} {other})"
        column = rng.choice(columns)
        one, other = self.value(column), self.value(column)
        tests = [f"= {one}", f"= {one}", f"IN ({one}, {other})", f"BETWEEN {one} AND {other}"]
        return f"{column} {rng.choice([*tests, f'< {one}', f'<> {one}', 'IS NULL'])}"

    def check(self):
        """Asks a query with all of this on and off. Gives the rows that each way read."""
        source = f"{{}} WHERE {self.test()}"
        if self.rng.random() < 0.2:
            column = self.rng.choice(INDEXED)
            keys = ", ".join(f"({self.value(column)})" for _ in range(3))
            source = f"{{}} JOIN (VALUES {keys}) AS v (x) ON {column} = x"
        return self.compare(f"SELECT id, k, word, price, part FROM {source} ORDER BY id")

    def check_dashboard(self):
        """The same for aggregations that are asked again and again. The cube covers every other."""
        while len(self.dashboard) < 4:
            columns = ("shade", "day", "part") if len(self.dashboard) % 2 else INDEXED
            calls = ["count(*)", "sum(price)", "min(k)", "count(DISTINCT word)"]
            self.dashboard.append(
                f"""SELECT {self.rng.choice(columns)}, {", ".join(self.rng.sample(calls, 2))}
                FROM {{}} WHERE {self.test(columns, 1)} GROUP BY 1 ORDER BY 1"""
            )
        return [self.compare(sql) for sql in self.dashboard]

    def compare(self, sql):
        expected, read = self.duckdb.execute(sql.format("t")).fetchall(), []
        for session in (ALL_ON, ALL_OFF):
            session = session | {"selective_reading_enabled": False}
            session |= {"force_distributed": self.rng.random() < 0.5}
            rows, stats = self.catalog.run(sql.format(self.name), **session)
            assert rows == expected, f"{sql} with {session}"
            read.append(stats["processedRows"])
        return read
