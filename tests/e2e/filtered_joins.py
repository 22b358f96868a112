"""Seeded joins that try to make a dynamic filter lose a row, and the tables that they read.

Both sides of a join have the columns `id`, `k` and `k2`. `k` is the key under test.
"""

import random

from differential import duckdb_only

FACTS = 5000

# Each column is a function of `n`, so rows with the same `n` match on all of them.
_COLUMNS = {
    "tiny": "(n % 256 - 128)::tinyint",
    "small": "(n - 500)::smallint",
    "dense": "(n - 500)::integer",
    "big": "(CASE WHEN n % 9 = 0 THEN n - 500 + 4294967296 ELSE n - 500 END)::bigint",
    "sparse": "(n - 500) * 1000003019",
    "edge32": "(CASE n % 2 WHEN 0 THEN -2147483648 + n // 2 ELSE 2147483647 - n // 2 END)::integer",
    "edge64": "(CASE n % 2 WHEN 0 THEN -9223372036854775808 + n // 2 "
    "ELSE 9223372036854775807 - n // 2 END)::bigint",
    "price": "((n - 500) * 0.25)::decimal(9, 2)",
    "finer": "((n - 500) * 0.125)::decimal(20, 4)",
    "huge": "((n - 500)::hugeint * 10000000000000000000000000000000000)::decimal(38, 0)",
    "day": "DATE '1969-01-01' + n::integer",
    "moment": "TIMESTAMP '1969-01-01' + to_days(n::integer) + to_microseconds(n % 2)",
    "clock": "TIME '00:00:00' + to_microseconds(n * 20000001)",
    "flag": "n > 40",
    # The long ones differ only past the length at which writers cut statistics.
    "word": "CASE WHEN n = 0 THEN '' "
    "ELSE ['a', 'A', 'é', '😀', 'it''s', repeat('z', 70)][1 + n % 6] || n // 12 "
    "|| repeat(' ', n // 6 % 2) END",
    "digits": "(n - 500)::varchar",
    "ratio": "CASE WHEN n % 40 = 1 THEN 'NaN'::double WHEN n % 40 = 2 THEN {zero} "
    "WHEN n = 3 THEN 'Infinity'::double ELSE n / 4e0 END",
    "part": "n // 400",
    "k2": "CASE WHEN id % 19 > 0 THEN (n + id % 2) % 3 END",
}

# The probe's key, and the build's.
_KEYS = [
    *((name, name) for name in _COLUMNS if name not in ("small", "finer", "digits", "k2")),
    ("dense", "big"),
    ("big", "small"),
    ("tiny", "dense"),
    ("edge32", "edge64"),
    ("price", "finer"),
    ("finer", "dense"),
    ("day", "moment"),
    ("CAST(moment AS date)", "day"),
    ("CAST(price AS integer)", "dense"),
    ("CAST(digits AS integer)", "dense"),
    ("CAST(dense AS varchar)", "digits"),
    ("coalesce(dense, -495)", "dense"),
    ("dense + 1", "dense"),
]

# Filters on `dims`, whose `n` is its `id`, or NULL past 2300.
_SMALL_BUILDS = [
    "id % 7 = 9",
    "id = 5",
    "id < 12",
    "id < 12 OR id > 2395",
    "id > 2395",
    "id % 97 = 2",
]
_LARGE_BUILDS = [
    "id < 1000",
    "id <= 1000",
    "id BETWEEN 700 AND 2000",
    "id % 2 = 0",
    "id % 3 > 0 AND id < 2300",
]
# With these, a large build would give millions of rows.
_FEW_VALUES = ("flag", "part")

# Each wraps `{p}`. `{o}` is another table with the same key.
_PROBES = [
    "{p}",
    *(
        f"(SELECT {id_}, {key} AS k, p.k2 FROM {{p}} p {kind} JOIN {{o}} o ON p.id = o.id)"
        for kind, id_, key in [
            ("INNER", "p.id", "p.k"),
            ("INNER", "p.id", "o.k"),
            ("LEFT", "p.id", "p.k"),
            ("LEFT", "p.id", "o.k"),
            ("RIGHT", "o.id", "p.k"),
            ("FULL", "coalesce(p.id, o.id) AS id", "p.k"),
            ("FULL", "coalesce(p.id, o.id) AS id", "coalesce(p.k, o.k)"),
        ]
    ),
    "(SELECT * FROM {p} p WHERE id IN (SELECT id FROM {o} o))",
    "(SELECT * FROM {p} p WHERE NOT EXISTS (SELECT 1 FROM {o} o WHERE {same_key}))",
    "(SELECT * FROM {p} p WHERE {key_not_in})",
    "(SELECT sum(id) AS id, k, min(k2) AS k2 FROM {p} p GROUP BY k)",
    "(SELECT count(*) AS id, min(k) AS k, min(k2) AS k2 FROM {p} p GROUP BY id % 900)",
    "(SELECT count(*) AS id, k, k2 FROM {p} p GROUP BY ROLLUP (k, k2))",
    "(SELECT count(*) AS id, k, k2 FROM {p} p GROUP BY GROUPING SETS ((k), (k2)))",
    "(SELECT sum(id) OVER (PARTITION BY k) AS id, k, k2 FROM {p} p)",
    "(SELECT rank() OVER (PARTITION BY k2 ORDER BY id) AS id, k, k2 FROM {p} p)",
    "(SELECT id, lag(k) OVER (ORDER BY id, k2, k) AS k, k2 FROM {p} p)",
    "(SELECT * FROM {p} p UNION ALL SELECT * FROM {o} o)",
    "(SELECT * FROM {p} p UNION SELECT * FROM {o} o)",
    "(SELECT * FROM {p} p ORDER BY id DESC, k2, k LIMIT 3000)",
    "(SELECT * FROM {p} p ORDER BY k, id, k2 LIMIT 3000)",
]

_PAIRS = "SELECT count(*), count(p.id), count(b.id), sum(p.id), sum(b.id), sum(p.id % 97 * b.id)"
_KINDS = ("INNER", "LEFT", "RIGHT", "FULL")


def _kept(side):
    return f"SELECT count(*), count({side}.k), sum({side}.id) FROM {{{side}}} {side}"


JOINS = {
    **{k.lower(): f"{_PAIRS} FROM {{p}} p {k} JOIN {{b}} b ON p.k = {{bk}}" for k in _KINDS},
    **{
        f"{kind.lower()} on two keys": f"{_PAIRS} FROM {{p}} p {kind} JOIN {{b}} b "
        "ON p.k = {bk} AND p.k2 = b.k2"
        for kind in ("INNER", "RIGHT")
    },
    **{
        f"{kind.lower()} not distinct": f"{_PAIRS} FROM {{p}} p {kind} JOIN {{b}} b "
        "ON p.k IS NOT DISTINCT FROM b.k"
        for kind in ("INNER", "RIGHT")
    },
    "in": _kept("p") + " WHERE p.k IN (SELECT {bk} FROM {b} b)",
    "not in": _kept("p") + " WHERE p.k NOT IN (SELECT {bk} FROM {b} b)",
    "build not in": _kept("b") + " WHERE {bk} NOT IN (SELECT k FROM {p} p)",
    "exists": _kept("b") + " WHERE EXISTS (SELECT 1 FROM {p} p WHERE p.k = {bk} AND p.id > b.id)",
    "not exists": _kept("p") + " WHERE NOT EXISTS (SELECT 1 FROM {b} b WHERE p.k = {bk})",
    "build not exists": _kept("b") + " WHERE NOT EXISTS (SELECT 1 FROM {p} p WHERE p.k = {bk})",
    "in as a value": "SELECT {bk} IN (SELECT k FROM {p} p), count(*) FROM {b} b GROUP BY 1",
    "intersect": "SELECT count(*), count(k) FROM "
    "(SELECT k FROM {p} p INTERSECT SELECT k FROM {b} b)",
    "except": "SELECT count(*), count(k) FROM (SELECT k FROM {p} p EXCEPT SELECT k FROM {b} b)",
    "build except": "SELECT count(*), count(k) FROM "
    "(SELECT k, k2 FROM {b} b EXCEPT SELECT k, k2 FROM {p} p)",
}


def add_tables(tables):
    def rows(count, n, zero):
        columns = ", ".join(f"{sql} AS {name}" for name, sql in _COLUMNS.items())
        numbers = f"SELECT i AS id, {n} AS n FROM range({count}) t(i)"
        return f"SELECT id, {columns.format(zero=zero)} FROM ({numbers})"

    # `n` rises with `id`, so that statistics can rule out row groups and pages.
    facts = rows(FACTS, "CASE WHEN i % 23 < 22 THEN i * 3 // 5 END", "'-0.0'::double")
    tables.add("facts", facts, 2, row_group_size=500, write_page_index=True, max_rows_per_page=100)
    tables.add_partitioned("parted", facts, "part")
    tables.add("dims", rows(2400, "CASE WHEN i < 2300 THEN i END", "0e0"), 2)
    others = rows(6000, "CASE WHEN i % 31 < 30 THEN i * 7 % 2900 END", "0e0")
    tables.add("others", f"{others} WHERE id % 4 = 0", 2)
    # To DuckDB NaN equals NaN, so on one side it becomes a value that the other never has.
    tables.duckdb.execute("CREATE MACRO unequal(x) AS CASE WHEN isnan(x) THEN 1e300 ELSE x END")


def generate(seed):
    rng = random.Random(seed)
    probe_key, build_key = _dealt(_KEYS, seed)
    builds = _SMALL_BUILDS + ([] if probe_key in _FEW_VALUES else _LARGE_BUILDS)
    table = "parted" if probe_key == "part" or rng.random() < 0.2 else "facts"
    probe = _side(table, probe_key)
    other = _side("others", probe_key)
    for shape in [_dealt(_PROBES, seed), *rng.sample(_PROBES, rng.randrange(2))]:
        probe = shape.format(
            p=probe,
            o=other,
            same_key=f"p.k = {_compared('o', probe_key)}",
            key_not_in=f"k NOT IN (SELECT {_compared('o', probe_key)} FROM {other} o "
            f"WHERE id < 40 OR id = {rng.choice([0, 92])})",
        )
    build = _side("dims", build_key, _dealt(builds, seed))
    return _dealt(list(JOINS.values()), seed).format(p=probe, b=build, bk=_compared("b", build_key))


def on_partition_key(join, where):
    return JOINS[join].format(p=_side("parted", "part"), b=_side("dims", "part", where), bk="b.k")


def _side(table, key, where="true"):
    return f"(SELECT id, {key} AS k, k2 FROM {table} WHERE {where})"


def _compared(side, key):
    return f"{duckdb_only('unequal')}({side}.k)" if key == "ratio" else f"{side}.k"


def _dealt(choices, seed):
    """As from a pack of cards that is shuffled when it runs out, so that a short run meets all."""
    deal, position = divmod(seed, len(choices))
    return random.Random(f"{deal} {choices}").sample(choices, len(choices))[position]
