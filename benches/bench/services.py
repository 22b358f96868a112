"""Connections to the servers of `tests/services.sh`, and the catalogs that name them."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
import psycopg
import pymysql
from psycopg.rows import TupleRow

from bench import home
from bench.process import HOST, Properties

USER = "test"
PASSWORD = "test"
MYSQL_PORT = 21306
MARIADB_PORT = 21307
POSTGRESQL_PORT = 21432

S3_ENDPOINT = f"http://{HOST}:21900"
S3_ACCESS_KEY = "testkey"
S3_SECRET_KEY = "testsecret"
S3_REGION = "us-east-1"

S3_KEYS: Properties = {
    "s3.endpoint": S3_ENDPOINT,
    "s3.region": S3_REGION,
    "s3.aws-access-key": S3_ACCESS_KEY,
    "s3.aws-secret-key": S3_SECRET_KEY,
    "s3.path-style-access": True,
}
MYSQL_CATALOG: Properties = {
    "connector.name": "mysql",
    "connection-url": f"jdbc:mysql://{HOST}:{MYSQL_PORT}",
    "connection-user": USER,
    "connection-password": PASSWORD,
}
MARIADB_CATALOG: Properties = {
    **MYSQL_CATALOG,
    "connection-url": f"jdbc:mariadb://{HOST}:{MARIADB_PORT}",
}
POSTGRESQL_CATALOG: Properties = {
    "connector.name": "postgresql",
    "connection-url": f"jdbc:postgresql://{HOST}:{POSTGRESQL_PORT}/test",
    "connection-user": USER,
    "connection-password": PASSWORD,
}


def connect_mysql(port: int = MYSQL_PORT) -> pymysql.Connection[pymysql.cursors.Cursor]:
    return pymysql.connect(
        host=HOST, port=port, user=USER, password=PASSWORD, autocommit=True, local_infile=True
    )


def connect_postgresql(database: str = "test") -> psycopg.Connection[TupleRow]:
    return psycopg.connect(
        host=HOST,
        port=POSTGRESQL_PORT,
        user=USER,
        password=PASSWORD,
        dbname=database,
        sslmode="disable",
        autocommit=True,
    )


def certificates(service: str) -> Path:
    """Holds `ca.pem`, and `client.pem` and `client.key` for the user `certified`."""
    return home.HOME / "services" / service / "tls"


def s3_client() -> Any:
    return boto3.client(
        "s3",
        endpoint_url=S3_ENDPOINT,
        aws_access_key_id=S3_ACCESS_KEY,
        aws_secret_access_key=S3_SECRET_KEY,
        region_name=S3_REGION,
    )


@contextmanager
def running() -> Iterator[None]:
    """Starts the servers, and stops them afterwards unless they were running before."""
    script = home.REPO / "tests" / "services.sh"
    if subprocess.run([script, "status"]).returncode == 0:
        yield
        return
    try:
        subprocess.run([script, "start"], check=True)
        yield
    finally:
        subprocess.run([script, "stop"], check=True)
