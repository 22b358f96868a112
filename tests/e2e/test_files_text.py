"""CSV and JSON lines as people save them: the same rows, or a message that names the cause."""

import bz2
import gzip
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid4

import pyarrow as pa
import pytest

from files_catalog import serve, write_bytes

CLEAN = "id,name,price,day\n1,Zoë,2.5,2024-01-31\n2,,-10,2024-02-29\n"
COLUMNS = [("id", "bigint"), ("name", "varchar"), ("price", "double"), ("day", "date")]
ROWS = [(1, "Zoë", 2.5, date(2024, 1, 31)), (2, None, -10.0, date(2024, 2, 29))]
JSON = (
    '{"id": 1, "name": "Zo\\u00eb", "price": 2.5, "day": "2024-01-31"}\n'
    '{"Day": "2024-02-29", "price": -10, "ID": 2}\n'
)


def in_two_parts(compress):
    """As parallel compressors write, and as `cat` joins."""
    return compress(CLEAN[:20].encode()) + compress(CLEAN[20:].encode())


SAME = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "tabs.CSV": CLEAN.replace(",", "\t"),
    "bom_and_crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage_returns.csv": CLEAN.replace("\n", "\r"),
    "no_last_line_end.csv": CLEAN.rstrip(),
    "quoted.csv": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "empty_rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title.csv": "Prices, as of March\n" + CLEAN,
    "padded_title.csv": "Prices,,,\n,,,\n" + CLEAN,
    "remarks.csv": "# Exported today\nsep=;\n" + CLEAN.replace(",", ";"),
    "untidy_header.csv": CLEAN.replace("id,name,price", " ID ,Name, PRICE"),
    "spaces_after_commas.csv": CLEAN.replace(",", ", "),
    "padded_numbers.csv": CLEAN.replace("2.5", " 2.5 "),
    "trailing_delimiter.csv": CLEAN.replace("\n", ",\n"),
    "gzip.csv.gz": in_two_parts(gzip.compress),
    "bzip2.csv.bz2": in_two_parts(bz2.compress),
    "zstd.csv.zst": in_two_parts(lambda part: pa.compress(part, "zstd", asbytes=True)),
    "clean.jsonl": JSON,
    "windows.json": "\ufeff" + JSON.replace("\n", "\r\n \r\n"),
    "gzip.ndjson.gz": gzip.compress(JSON.encode()),
}

REFUSED = {
    "latin1.csv": (CLEAN.encode("latin-1"), "line 2", "UTF-8"),
    "utf16.csv": (CLEAN.encode("utf-16"), "UTF-8"),
    "utf16_unmarked.csv": ("a,b\n1,2\n".encode("utf-16-le"), "UTF-8"),
    "short_row.csv": (CLEAN + "\n3,x\n", "line 5", "2 fields"),
    "long_row.csv": ((CLEAN + "3,x,1,2024-01-01,y\n").replace("\n", "\r\n"), "line 4", "5 fields"),
    "open_quote.csv": ('a,b\n1,"x\n2,y\n', "line 2", "quote"),
    "stray_quote.csv": ('a,b\n"x,1\n"y",2\n', "line 2", "quote"),
    "spaced_quote.csv": ('a, b\n1, "x"\n', "line 2", "opening quote"),
    "two_headers.csv": ("Item,,Sale,\n" + CLEAN, "line 2", "second header"),
    "units.csv": (CLEAN.replace("\n", "\n,,EUR,\n", 1), "line 2", "units"),
    "total.csv": (CLEAN + "Total,,-7.5,\n", "line 4", "csv.skip-totals"),
    "no_header.csv": ("1,a\n2,b\n", "line 1", "csv.header"),
    "two_delimiters.csv": ("name;price,net\nx;1,5\n", "csv.delimiter"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12],),
    "array.json": ('[{"a": 1}]', "line 1", "one whole JSON object"),
    "cut.jsonl": (JSON[:-9], "line 2", "in the middle"),
    "latin1.jsonl": ('{"a": "é"}'.encode("latin-1"), "line 1", "UTF-8"),
    "repeated_key.jsonl": ('{"a": 1, "A": 2}', "line 1", "twice"),
}


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    catalogs = {
        "small_sample": {"text.sample-size": "1kB"},
        "as_text": {"text.all-varchar": "true"},
        "told": {"csv.header": "false", "csv.delimiter": ":", "csv.skip-totals": "true"},
    }
    with serve(binary, tmp_path_factory.mktemp("files"), **catalogs) as files:
        yield files


@pytest.fixture
def table(files):
    """Makes a table of files, given by name and content."""

    def table(contents):
        name = f"t{uuid4().hex}"
        for file, content in contents.items():
            write_bytes(files.folder / name / file, content)
        return name

    return table


@pytest.mark.parametrize("file", SAME)
def test_the_same_table_in_another_form(files, table, file):
    name = table({file: SAME[file]})
    assert files.columns(name) == COLUMNS
    assert files.rows(f"SELECT * FROM {name} ORDER BY id") == ROWS


@pytest.mark.parametrize("file", REFUSED)
def test_what_cannot_be_read_is_explained(files, table, file):
    content, *words = REFUSED[file]
    files.assert_fails(f"SELECT * FROM {table({file: content})}", "HIVE_BAD_DATA", file, *words)


@pytest.mark.parametrize(
    ("texts", "ty", "values"),
    [
        (["TRUE", "false"], "boolean", [True, False]),
        (["1", "9" * 20], "decimal(38,0)", [1, Decimal("9" * 20)]),
        (["1e3", "-inf"], "double", [1000.0, float("-inf")]),
        (
            ["2024-01-31", "2024-01-31T01:02:03.5"],
            "timestamp(6)",
            [datetime(2024, 1, 31), datetime(2024, 1, 31, 1, 2, 3, 500000)],
        ),
        (
            ["2024-01-31 05:30:00+05:30", "2024-01-31T00:00:00Z"],
            "timestamp(6) with time zone",
            [datetime(2024, 1, 31, tzinfo=UTC)] * 2,
        ),
        *(
            (texts, "varchar", texts)
            for texts in [
                ["01/02/2024", "03/04/2024"],
                ["1.234,5", "2,5"],
                ["12", "007"],
                ["+4930123", "1"],
                ["0.5", "9007199254740993"],
                ["2024-02-30", "2024-01-01"],
                ["2024-01-31 00:00:00", "2024-01-31 00:00:00Z"],
                ["1", "n/a"],
            ]
        ),
    ],
)
def test_a_type_is_given_only_to_values_with_one_meaning(files, table, texts, ty, values):
    name = table({"a.csv": "n;v\n" + "".join(f"{n};{text}\n" for n, text in enumerate(texts))})
    assert files.columns(name)[1] == ("v", ty)
    assert files.rows(f"SELECT v FROM {name} ORDER BY n") == [(value,) for value in values]


def test_quotes_hold_delimiters_line_breaks_and_quotes(files, table):
    name = table({"a.csv": 'n,t\r\n1,"a,b\r\n""c"";"\r\n2,5" nail\r\n'})
    assert files.rows(f"SELECT t FROM {name} ORDER BY n") == [('a,b\r\n"c";',), ('5" nail',)]


def test_blank_repeated_and_year_names(files, table):
    name = table({"a.csv": ",a,A,a_3,2023,2024\n0,1,2,3,4,5\n"})
    names = ["column1", "a", "a_3_", "a_3", "2023", "2024"]
    assert [column for column, _ in files.columns(name)] == names


def test_files_are_matched_by_their_headers(files, table):
    name = table({"p=1/a.csv": "a,b\n1,x\n", "p=2/b.tsv": "C\tA\ntrue\t0.5\n"})
    expected = [(1.0, "x", None, 1), (0.5, None, True, 2)]
    assert files.rows(f"SELECT * FROM {name} ORDER BY p") == expected


def test_a_catalog_can_say_how_its_files_are_laid_out(files, table):
    name = table({"a.csv": "1:a,b\n2:c,d\nTotal:\n"})
    sql = f"SELECT column1, column2 FROM {name} ORDER BY 1"
    assert files.rows(sql, catalog="told") == [(1, "a,b"), (2, "c,d")]


@pytest.mark.parametrize(
    ("file", "content", "line"),
    [
        ("late.csv", "n,t\n" + '1,"two\nlines"\n' * 500 + "1.5,x\n", "line 1002"),
        ("late.jsonl", '{"n": 1}\n' * 500 + '{"n": 1.5}\n', "line 501"),
    ],
    ids=["csv", "json"],
)
def test_a_value_past_the_sample_that_does_not_fit(files, table, file, content, line):
    sql = f"SELECT max(n) FROM {table({file: content})}"
    words = (file, line, "'n'", "'1.5'", "text.all-varchar")
    files.assert_fails(sql, "HIVE_BAD_DATA", *words, catalog="small_sample")
    assert files.rows(sql, catalog="as_text") == [("1.5",)]


def test_a_key_past_the_sample_is_not_dropped_silently(files, table):
    name = table({"a.jsonl": '{"n": 1}\n' * 500 + '{"n": 1, "late": 2}\n'})
    error = "HIVE_PARTITION_SCHEMA_MISMATCH"
    files.assert_fails(f"SELECT * FROM {name}", error, "'late'", catalog="small_sample")


def test_nested_and_mixed_json(files, table):
    lines = (
        '{"n": 1, "who": {"Name": "a", "tags": [1, null]}, "code": 7, "any": [1]}\n'
        '{"n": 2, "who": null, "code": "x", "any": "y"}\n'
    )
    name = table({"a.jsonl": lines})
    types = ["bigint", "row(name varchar, tags array(bigint))", "varchar", "json"]
    assert [ty for _, ty in files.columns(name)] == types
    assert files.rows(f'SELECT who.name, who.tags, code, "any" FROM {name} ORDER BY n') == [
        ("a", [1, None], "7", "[1]"),
        (None, None, "x", '"y"'),
    ]


def test_a_quoted_field_needs_no_space_where_the_others_have_one(files):
    write_bytes(files.folder / "spaced.csv", 'id, name\n1, Ana\n2,"Li, Jo"\n3, Bo\n')
    assert files.rows("SELECT name FROM spaced ORDER BY id") == [("Ana",), ("Li, Jo",), ("Bo",)]
