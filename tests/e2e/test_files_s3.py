"""The files connector on a real S3 server."""

import gzip
import socket
import time
import uuid

import pytest

from bench import duck, services
from bench.process import HOST
from files_catalog import SCHEMA, serve, write_bytes, write_parquet

BUCKET = f"files-{uuid.uuid4()}"
KEYS = {
    "s3.endpoint": services.S3_ENDPOINT,
    "s3.region": services.S3_REGION,
    "s3.aws-access-key": services.S3_ACCESS_KEY,
    "s3.aws-secret-key": services.S3_SECRET_KEY,
    "s3.path-style-access": "true",
}


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    # A port that is bound but not listening refuses connections, and no one else can take it.
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        lake = {"files.root": f"s3://{BUCKET}/root/", "fs.native-s3.enabled": "true", **KEYS}
        older_keys = {f"hive.{key}": value for key, value in KEYS.items()}
        catalogs = {
            "lake": lake,
            "older": {"files.root": f"s3a://{BUCKET}/root", **older_keys},
            "denied": lake | {"s3.aws-secret-key": "wrong-secret"},
            "absent": lake | {"files.root": f"s3://{BUCKET}-absent"},
            "down": lake | {"s3.endpoint": f"http://{HOST}:{closed.getsockname()[1]}"},
        }
        with serve(binary, tmp_path_factory.mktemp("files"), workers=2, **catalogs) as files:
            yield files


@pytest.fixture
def upload(s3, files):
    """Copies local files of the schema to the bucket, which lasts for one test."""

    def upload(*paths):
        for path in paths:
            key = f"root/{SCHEMA}/{path.relative_to(files.folder)}"
            s3.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes())

    s3.create_bucket(Bucket=BUCKET)
    yield upload
    for item in s3.list_objects_v2(Bucket=BUCKET).get("Contents", []):
        s3.delete_object(Bucket=BUCKET, Key=item["Key"])
    s3.delete_bucket(Bucket=BUCKET)


def test_a_partitioned_table_answers_as_duckdb_does(files, upload):
    folder = files.folder / "Sales"
    sql = "SELECT city, count(*), sum(id) FROM sales WHERE id > 500 GROUP BY city ORDER BY city"
    with duck.connect() as oracle:
        city = "['São Paulo', 'a/b%c', NULL][range % 3 + 1]"
        oracle.execute(f"CREATE TABLE sales AS SELECT range id, {city} city FROM range(30000)")
        oracle.execute(f"COPY sales TO '{folder}' (FORMAT parquet, PARTITION_BY city)")
        expected = oracle.execute(sql).fetchall()
    upload(*folder.rglob("*.parquet"), write_bytes(folder / "_temporary/a.parquet", "unfinished"))
    assert files.rows("SHOW TABLES", catalog="lake") == [("sales",)]
    assert files.rows(sql, catalog="lake", force_distributed=True) == expected
    assert files.rows(sql, catalog="older") == expected
    assert (
        files.stats("SELECT id FROM sales WHERE city IS NULL", catalog="lake")["totalSplits"] == 1
    )


def test_only_the_needed_row_groups_are_fetched(files, upload):
    path = files.folder / "ids.parquet"
    upload(write_parquet(path, {"id": list(range(400_000))}, row_group_size=20_000))
    rows, stats = files.run("SELECT id FROM ids WHERE id = 77", catalog="lake")
    assert rows == [(77,)]
    assert 0 < stats["physicalInputBytes"] < path.stat().st_size / 5


def test_text_is_streamed_and_counted(files, upload):
    text = "id,name\n" + "".join(f"{n},{uuid.UUID(int=n**7)}\n" for n in range(40_000))
    path = write_bytes(files.folder / "people.csv.gz", gzip.compress(text.encode()))
    upload(path)
    rows, stats = files.run("SELECT count(*), max(id) FROM people", catalog="lake")
    assert rows == [(40_000, 39_999)]
    assert stats["physicalInputBytes"] == path.stat().st_size


def test_a_replaced_object_is_read_anew(files, upload):
    for value in (1, 2):
        upload(write_parquet(files.folder / "replaced.parquet", {"v": [value]}))
        assert files.rows(f"SELECT v FROM replaced WHERE v = {value}", catalog="lake") == [(value,)]


def test_a_damaged_object_is_named(files, upload):
    upload(write_bytes(files.folder / "cut.parquet", "PAR1 and then nothing"))
    name = f"s3://{BUCKET}/root/s/cut.parquet"
    files.assert_fails("SELECT * FROM cut", "HIVE_BAD_DATA", name, catalog="lake")


@pytest.mark.usefixtures("upload")
@pytest.mark.parametrize(
    ("catalog", "cause"),
    [("denied", "SignatureDoesNotMatch"), ("absent", "NoSuchBucket"), ("down", "refused")],
)
def test_a_store_that_cannot_be_used_fails_fast(files, catalog, cause):
    started = time.monotonic()
    words = (f"Catalog '{catalog}'", BUCKET, cause)
    error = files.assert_fails("SELECT * FROM t", "HIVE_FILESYSTEM_ERROR", *words, catalog=catalog)
    assert time.monotonic() - started < 15
    assert "wrong-secret" not in error.message and services.S3_SECRET_KEY not in error.message
