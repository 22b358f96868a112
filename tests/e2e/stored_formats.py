"""The archives in `tests/fixtures`, and what their writer and their tests must agree on.

Indexes, cubes and Iceberg tables know a file by its URL, and a catalog by its keys. So an archive's
tables lie in one fixed bucket of the tests' MinIO, and it brings their catalogs along.
"""

import json
import subprocess
import tarfile
from contextlib import closing, contextmanager

from access_rules import ALL, guarded
from bench import home, services
from bench.group import Group, Place
from topics import describe, spread

FIXTURES = home.REPO / "tests" / "fixtures"
BUCKET = "stored-formats"
# Of the table that is replicated.
SOURCE_SCHEMA = "stored_formats"
SALARY = {"name": "salary", "mask": "-1"}
RULES = {
    "catalogs": [{"allow": "owner"}],
    "tables": [
        {"user": "guest", "table": "staff", "privileges": ["SELECT"], "columns": [SALARY]},
        {"privileges": ALL},
    ],
}
CONFIG = {
    # Nothing but a test's own statements may make an index or a view anew.
    "hetu.heuristicindex.catch-up-interval": "0s",
    "advisor.interval": "0s",
    "advisor.refresh-interval": "0s",
    "check.auto-analyze": False,
    "history.tuning.enabled": True,
    "history.tuning.min-time": "0s",
    "task.concurrency": 2,
}
# By its statistics this filter keeps few orders, and it keeps nine in ten.
MISJUDGED = """
    SELECT count(*) FROM tpch.tiny.orders JOIN tpch.tiny.customer USING (custkey)
    WHERE orderkey % 10 > 0 AND orderkey % 100 > 0 AND orderkey % 1000 > 0 AND orderkey * 0 = 0"""


def server(binary, folder, catalogs, **config):
    return guarded(binary, folder, catalogs, RULES, config=CONFIG | config)


@contextmanager
def three_coordinators(binary, folder):
    """Not yet started. They call the addresses that they stored, so those are theirs alone."""
    with home.locked(f"{BUCKET}-group"):
        group = Group(binary, folder, {}, place=lambda it: Place(f"127.0.13.{it[1]}", 21980, 21981))
        try:
            yield group
        finally:
            group.__exit__()


def sources(broker, folder):
    """The catalogs that jobs read, which are no part of an archive."""
    (topics := folder / "topics").mkdir()
    describe(topics, "clicks", "id bigint")
    return {"kafka": broker.catalog(topics), "mysql": services.MYSQL_CATALOG}


def send_clicks(broker, ids):
    broker.send("clicks", spread({"id": it} for it in ids))


def command(binary, *arguments):
    return subprocess.run([binary, *arguments], capture_output=True, text=True, timeout=120)


@contextmanager
def empty_bucket():
    """It is this process's alone until the block ends."""
    with home.locked(BUCKET), closing(services.s3_client()) as s3:
        if any(it["Name"] == BUCKET for it in s3.list_buckets()["Buckets"]):
            _delete_bucket(s3)
        s3.create_bucket(Bucket=BUCKET)
        try:
            yield s3
        finally:
            _delete_bucket(s3)


def _delete_bucket(s3):
    pages = list(s3.get_paginator("list_object_versions").paginate(Bucket=BUCKET))
    for page in pages:
        for it in page.get("Versions", []) + page.get("DeleteMarkers", []):
            s3.delete_object(Bucket=BUCKET, Key=it["Key"], VersionId=it["VersionId"])
    s3.delete_bucket(Bucket=BUCKET)


def contents(archive):
    """Each file's bytes, by its path."""
    with tarfile.open(archive) as tar:
        return {it.name: tar.extractfile(it).read() for it in tar}


def unpack(files, folder, s3=None):
    """What is below `bucket/` goes to the bucket, if there is one."""
    for name, content in files.items():
        if s3 and name.startswith("bucket/"):
            s3.put_object(Bucket=BUCKET, Key=name.removeprefix("bucket/"), Body=content)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    return folder


def kinds_in(snapshot):
    return {kind for kind, _, _ in json.loads(snapshot)["body"]["records"]}
