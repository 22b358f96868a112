"""Seeded queries over random join graphs, and the tables that they read.

Every table has the columns `id`, `a`, `b` and `v`. Each join has an equality with a column that is
unique or nearly so, which keeps the results small in the order written.
"""

import random

_SIZES = {"g0": 12, "g1": 30, "g2": 40, "g3": 60, "g4": 150, "g5": 400}
_SHAPES = ("chain", "star", "cycle", "tree")

# Each use of these reads only some of their columns.
_SHARED = {
    "totals": "SELECT a AS id, min(b) AS a, max(b) AS b, sum(v) AS v FROM g5 GROUP BY a",
    "ranked": "SELECT id, a, b, rank() OVER (PARTITION BY a ORDER BY v) AS v FROM g4",
}
_FILTERS = [
    "{0}.v < 8",
    "{0}.a <> 3",
    "{0}.id BETWEEN 1 AND 25",
    "{0}.b IS NOT NULL",
    "({0}.b IS NULL OR {0}.v > 1)",
    "coalesce({0}.v, 1) % 5 > 0",
]
_TERMS = [
    "{0}.v <= {1}.v + 5",
    "{0}.a <> {1}.b",
    "({0}.v < 7 AND {1}.a > 1 OR {0}.v > 4 AND {1}.b < 9)",
    "({0}.v > 2 OR {1}.v > 2)",
    "({0}.v IS NULL OR {0}.v + {1}.v > 3)",
    "{0}.b IS DISTINCT FROM {1}.b",
]


def add_tables(tables):
    rng = random.Random(0)

    def value(bound):
        return "NULL" if rng.random() < 0.06 else rng.randrange(bound)

    for name, size in _SIZES.items():
        # A few ids come twice, so that no join can be taken for one on a key.
        ids = [*range(size), *rng.sample(range(12), 2)]
        rows = ", ".join(f"({id_}, {value(13)}, {value(13)}, {value(10)})" for id_ in ids)
        tables.add(name, f"FROM (VALUES {rows}) t(id, a, b, v)", files=2)


def generate(seed):
    rng = random.Random(seed)
    size, shape = 2 + seed % 13, _SHAPES[seed % len(_SHAPES)]
    sources = list(_SIZES) + list(_SHARED) * rng.choice([0, 2])
    visible, where = ["t0"], []
    joined = f"{rng.choice(['g3', 'g4', 'g5'])} t0"
    for number in range(1, size):
        source, alias = rng.choice(sources), f"t{number}"
        parent = {"star": "t0", "tree": rng.choice(visible)}.get(shape, visible[-1])
        key = f"{parent}.{rng.choice('ab')}"
        on = f"{key} = {alias}.id"
        if rng.random() < 0.2:
            on += " AND " + rng.choice(_TERMS).format(rng.choice(visible), alias)
        lookup = f"FROM {source} {alias} WHERE"
        match rng.choices(["JOIN", "LEFT JOIN", "semi", "anti"], [6, 3, 1, 1])[0]:
            case "semi":
                keep = rng.choice(_FILTERS).format(alias)
                tests = [f"EXISTS (SELECT 1 {lookup} {on})", f"{key} IN (SELECT a {lookup} {keep})"]
                where.append(rng.choice(tests))
            case "anti":
                rare = f"{alias}.v = 1 AND {alias}.id < 20"
                absent = f"NOT EXISTS (SELECT 1 {lookup} {on} AND {rare})"
                where.append(rng.choice([absent, f"{key} NOT IN (SELECT id {lookup} {rare})"]))
            case kind:
                joined += f"\n{kind} {source} {alias} ON {on}"
                visible.append(alias)
    if shape == "cycle" and len(visible) > 2:
        where.append(f"t0.v % 2 = {visible[-1]}.v % 2")
    for _ in range(rng.randrange(3)):
        where.append(rng.choice(_FILTERS).format(rng.choice(visible)))
    if len(visible) > 1 and rng.random() < 0.5:
        where.append(rng.choice(_TERMS).format(*rng.sample(visible, 2)))

    select, grouping = _output(rng, visible)
    used = [f"{n} AS ({sql})" for n, sql in _SHARED.items() if n in joined + " ".join(where)]
    prefix = f"WITH {', '.join(used)}\n" if used else ""
    return f"{prefix}SELECT {select} FROM {joined}\nWHERE {' AND '.join(where) or 'true'}{grouping}"


def _output(rng, visible):
    def column():
        return f"{rng.choice(visible)}.{rng.choice(['id', 'a', 'b', 'v'])}"

    measured = rng.choice(visible)
    of_one = f"count(*), sum({measured}.v), count({measured}.a), min({measured}.b)"
    of_several = f"sum({column()}), max({column()}), count(DISTINCT {column()})"
    return rng.choice(
        [
            (", ".join(column() for _ in range(4)), ""),
            (of_one, ""),
            (f"{column()}, {of_one}", "\nGROUP BY 1"),
            (f"{column()}, {of_several}", "\nGROUP BY 1"),
        ]
    )
