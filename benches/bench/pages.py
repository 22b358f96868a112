"""Trino's HTTP protocol with no parsing of rows, so that Python is not what is timed."""

import re
from collections.abc import Iterator
from http.client import HTTPConnection
from urllib.parse import urlsplit


def count_rows(connection: HTTPConnection, sql: str) -> int:
    """For rows of plain values, none of which holds `],[`."""
    return sum(page.count(b"],[") + 1 for page in fetch(connection, sql) if b'"data":[[' in page)


def fetch(connection: HTTPConnection, sql: str) -> Iterator[bytes]:
    headers = {"X-Trino-User": "test"}
    connection.request("POST", "/v1/statement", sql.encode(), headers)
    while True:
        response = connection.getresponse()
        page = response.read()
        if response.status != 200 or b'"errorName"' in page:
            raise RuntimeError(f"HTTP {response.status} for {sql}: {page[:2000]!r}")
        yield page
        next_uri = re.search(rb'"nextUri":"([^"]+)"', page)
        if next_uri is None:
            return
        target = urlsplit(next_uri[1].decode())._replace(scheme="", netloc="").geturl()
        connection.request("GET", target, headers=headers)
