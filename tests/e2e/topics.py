"""A server with an Iceberg catalog, a broker's topics and MySQL, and the jobs between them."""

import json
import uuid
from contextlib import contextmanager

import iceberg_catalog
from bench import brokers, services
from database_source import wait_until

KINDS = ("tansu", "mock")
PATIENCE = 60


def describe(folder, topic, fields, kind="json", **more):
    """A field is `name type`, or all of its description."""
    plain = (dict(zip(("name", "type"), it.split(" ", 1), strict=True)) for it in fields.split(";"))
    message = {"dataFormat": kind, "fields": more.pop("fields_as", None) or list(plain)}
    description = {"tableName": topic, "message": message | more.pop("message", {}), **more}
    (folder / f"{topic}.json").write_text(json.dumps(description))


def spread(values):
    """JSON records, dealt to all partitions."""
    return [
        {"value": json.dumps(value), "partition": at % brokers.PARTITIONS}
        for at, value in enumerate(values)
    ]


def job(catalog, name):
    columns = "state, lag_records, written_rows, dead_letters, last_error"
    [row] = catalog.rows(f"SELECT {columns} FROM system.runtime.jobs WHERE name = '{name}'")
    return dict(zip(columns.split(", "), row, strict=True))


def await_rows(catalog, name, sql, expected):
    def has_landed():
        assert (status := job(catalog, name))["state"] != "FAILED", status["last_error"]
        return catalog.rows(sql) == expected

    try:
        wait_until(has_landed, PATIENCE)
    except AssertionError:
        assert catalog.rows(sql) == expected, job(catalog, name)
        raise


def await_failure(catalog, name):
    wait_until(lambda: job(catalog, name)["state"] == "FAILED", PATIENCE)
    return job(catalog, name)["last_error"]


def stop_job(catalog, statement, work):
    """Runs a `PAUSE JOB` or `DROP JOB`, and waits until the job can land nothing more.

    The scheduler starts and stops jobs in one pass, so it has stopped this one once a later one
    has written. `work` is that later job's, with `{}` for its table.
    """
    witness = f"witness_{uuid.uuid4().hex}"
    catalog.rows(statement)
    catalog.rows(f"CREATE JOB {witness} WITH (interval = '1h') AS {work.format(witness)}")
    wait_until(lambda: job(catalog, witness)["written_rows"], PATIENCE)
    catalog.rows(f"DROP JOB {witness}")
    catalog.await_idle()


@contextmanager
def serve(binary, folder, kind, workers=0):
    with brokers.mock() if kind == "mock" else brokers.tansu(folder) as broker:
        kafka = {**broker.catalog(folder), "kafka.messages-per-split": 700}
        catalogs = {"kafka": kafka, "mysql": services.MYSQL_CATALOG}
        with iceberg_catalog.serve(binary, folder, workers, **catalogs) as ice:
            yield ice, broker
