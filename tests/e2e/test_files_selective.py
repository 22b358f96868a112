"""The selective Parquet decoder and the general one both return the values that were written."""

import random
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import cycle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench import duck
from differential import seeds
from files_catalog import serve, write_parquet

ROWS = 1200
# Neither is a multiple of 8, so batches start in the middle of bytes and of packed groups.
BATCH_SIZES = (67, 1021)


def signed(bits):
    low, high = -(1 << bits - 1), (1 << bits - 1) - 1
    return lambda rng: rng.choice([low, high, -1, *(rng.randint(low, high) for _ in range(9))])


def decimal(precision, scale):
    def draw(rng):
        largest = 10 ** rng.randint(1, precision) - 1
        return Decimal(f"{rng.randint(-largest, largest)}e-{scale}")

    return pa.decimal128(precision, scale), draw


def timestamp(unit, microseconds):
    def draw(rng):
        ticks = rng.randint(-(10**15), 10**15) // microseconds
        return datetime(1970, 1, 1) + timedelta(microseconds=ticks * microseconds)

    return pa.timestamp(unit), draw


def text(longest):
    return pa.string(), lambda rng: "".join(rng.choices("abé日🙂", k=rng.randint(0, longest)))


TYPES = {
    "flag": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "i8": (pa.int8(), signed(8)),
    "i16": (pa.int16(), signed(16)),
    "i32": (pa.int32(), signed(32)),
    "i64": (pa.int64(), signed(64)),
    "f32": (pa.float32(), lambda rng: rng.randint(-9999, 9999) / 4),
    "f64": (pa.float64(), lambda rng: rng.uniform(-1e9, 1e9)),
    "day": (pa.date32(), lambda rng: date(1970, 1, 1) + timedelta(rng.randint(-40_000, 40_000))),
    "millis": timestamp("ms", 1000),
    "micros": timestamp("us", 1),
    "nanos": timestamp("ns", 1),
    "d2": decimal(2, 1),
    "d9": decimal(9, 2),
    "d18": decimal(18, 4),
    "d25": decimal(25, 0),
    "d38": decimal(38, 10),
    # Up to 12 bytes lie in the view itself, and longer text in the page.
    "short": text(3),
    "long": text(20),
}


def runs(rng, draw):
    values = []
    while len(values) < ROWS:
        values += [draw()] * rng.choice([1, 1, 2, 7, 9, 70, 300])
    return values[:ROWS]


def column(rng, draw, shape, nulls):
    if shape == "runs":
        values = runs(rng, lambda: draw(rng))
    elif shape == "distinct":
        values = [draw(rng) for _ in range(ROWS)]
    else:
        values = rng.choices([draw(rng) for _ in range(shape)], k=ROWS)
    if nulls == "runs":
        missing = runs(rng, lambda: rng.random() < 0.5)
    else:
        missing = [nulls != "required" and rng.random() < nulls for _ in range(ROWS)]
    return [None if gone else value for value, gone in zip(values, missing, strict=True)]


# A number is a count of different values, which sets the width of the dictionary's indices.
SHAPES = ("distinct", 1, 5, "runs", 100)
NULLS = ("required", 0, 0.03, 0.9, 1, "runs")


def make_table(rng, turn):
    """From one `turn` to the next, each type meets another shape and another share of NULLs."""
    scattered = rng.sample(range(ROWS), ROWS)
    fields = [pa.field("id", pa.int32(), nullable=False), pa.field("k", pa.int32())]
    columns = [range(ROWS), [None if k % 50 == 49 else k for k in scattered]]
    for place, (name, (ty, draw)) in enumerate(TYPES.items()):
        shape, nulls = SHAPES[(2 * place + turn) % len(SHAPES)], NULLS[(place + turn) % len(NULLS)]
        fields.append(pa.field(name, ty, nullable=nulls != "required"))
        columns.append(column(rng, draw, shape, nulls))
    return pa.table(columns, schema=pa.schema(fields)), list(zip(*columns, strict=True))


def by_pyarrow(**options):
    return lambda path, table: write_parquet(path, table, **options)


def by_duckdb(options):
    def write(path, table):
        with closing(duck.connect()) as connection:
            connection.register("written", table)
            # A bloom filter would send an equality to the general reader.
            connection.execute(f"COPY written TO '{path}' (WRITE_BLOOM_FILTER false, {options})")

    return write


V1, V2 = {"data_page_version": "1.0"}, {"data_page_version": "2.0"}
PLAIN = {"use_dictionary": False}
INTEGERS = {"store_decimal_as_integer": True}
# The writer checks the dictionary's size only between its batches.
FALLBACK = {"dictionary_pagesize_limit": 200, "write_batch_size": 20, "max_rows_per_page": 150}
# Columns end their pages at different rows.
INDEXED = {"write_page_index": True, "data_page_size": 300, "write_batch_size": 20}
WRITERS = {
    "v1_dictionary": by_pyarrow(compression="snappy", **V1, **INTEGERS),
    "v1_plain": by_pyarrow(compression="none", row_group_size=501, **V1, **PLAIN),
    "v1_fallback": by_pyarrow(compression="zstd", **V1, **FALLBACK),
    "v1_tiny_pages": by_pyarrow(
        compression="none", max_rows_per_page=11, **V1, **PLAIN, **INTEGERS
    ),
    "v2_dictionary": by_pyarrow(compression="none", row_group_size=777, **V2),
    "v2_plain": by_pyarrow(compression="gzip", **V2, **PLAIN, **INTEGERS),
    "v2_fallback": by_pyarrow(compression="none", **V2, **FALLBACK, **INTEGERS),
    "v2_tiny_pages": by_pyarrow(compression="snappy", max_rows_per_page=13, **V2),
    "v1_page_index": by_pyarrow(compression="zstd", row_group_size=700, **V1, **INDEXED),
    "v2_page_index": by_pyarrow(compression="none", **V2, **PLAIN, **INDEXED),
    "fallback_page_index": by_pyarrow(compression="snappy", **FALLBACK | INDEXED),
    "duckdb": by_duckdb("COMPRESSION snappy"),
    "duckdb_plain": by_duckdb("COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"),
}

PICKED = range(3, ROWS, 17)
# What follows the table's name, and the same test of `id` and `k`.
FILTERS = {
    "": lambda id, k: True,
    # Within the statistics' bounds, so that the decoder has to find out.
    "WHERE k = 49": lambda id, k: False,
    "WHERE k = 600": lambda id, k: k == 600,
    "WHERE k < 100": lambda id, k: k is not None and k < 100,
    "WHERE id BETWEEN 490 AND 790 AND k > 500": lambda id, k: 490 <= id <= 790 and (k or 0) > 500,
    "WHERE id < 40 OR id BETWEEN 690 AND 720 OR id > 1190": (
        lambda id, k: id < 40 or 690 <= id <= 720 or id > 1190
    ),
    "WHERE k >= 10": lambda id, k: k is not None and k >= 10,
    "JOIN picked ON k = pick": lambda id, k: k in PICKED,
}


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("files")) as files:
        write_parquet(files.folder / "picked.parquet", {"pick": pa.array(PICKED, pa.int32())})
        yield files


def on_and_off(files, sql, expected, **session):
    """The statistics of both, whose rows are the expected ones."""
    both = []
    for on in (True, False):
        rows, stats = files.run(sql, selective_reading_enabled=on, **session)
        context = f"{sql} with selective reading {on} and {session}"
        assert len(rows) == len(expected), context
        for row, written in zip(sorted(rows), expected, strict=True):
            assert row == written, context
        both.append(stats)
    return both


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("writer", WRITERS)
def test_values_are_those_written(files, writer, seed):
    name, turn = f"{writer}_{seed}", list(WRITERS).index(writer) + seed
    table, rows = make_table(random.Random(name), turn)
    if "page_index" in writer:
        # The statistics of a small file's pages are not consulted.
        table = table.append_column("ballast", [[f"{n:0300}" for n in range(ROWS)]])
    WRITERS[writer](files.folder / f"{name}.parquet", table)
    sizes = cycle(BATCH_SIZES if turn % 2 else reversed(BATCH_SIZES))
    for (clause, keeps), size in zip(FILTERS.items(), sizes, strict=False):
        sql = f"SELECT {', '.join(['id', 'k', *TYPES])} FROM {name} {clause}"
        expected = [row for row in rows if keeps(*row[:2])]
        on, off = on_and_off(files, sql, expected, batch_size=size)
        if "page_index" in writer and " OR " in clause:
            assert on["processedRows"] < off["processedRows"] < ROWS / 2
        if clause == "WHERE k < 100":
            # Otherwise both went to the general reader, and this file tests nothing.
            assert on["processedRows"] < off["processedRows"]


def test_a_column_with_no_row_left_is_not_fetched(files):
    ids = range(0, 10_000, 2)
    columns = {"id": ids, "payload": [f"{n:0100}" for n in ids]}
    path = write_parquet(files.folder / "evens.parquet", columns, compression="none")
    payload = pq.read_metadata(path).row_group(0).column(1).total_compressed_size
    on, off = on_and_off(files, "SELECT payload FROM evens WHERE id = 5001", [])
    assert (on["processedRows"], off["processedRows"]) == (0, len(ids))
    assert on["physicalInputBytes"] < payload < off["physicalInputBytes"]


def test_a_dictionary_is_counted_once_however_many_pages_use_it(files):
    texts = [f"{number % 4000:0100}" for number in range(20_000)]
    options = {"data_page_size": 1, "write_batch_size": 50}
    write_parquet(files.folder / "paged.parquet", {"text": texts}, **options)
    sql = "SELECT text FROM paged ORDER BY text DESC OFFSET 19999"
    limit = {"query_max_memory_per_node": "30MB", "spill_enabled": False}
    assert files.rows(sql, **limit) == [(texts[0],)]
