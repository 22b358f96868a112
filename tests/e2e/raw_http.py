"""Trino's HTTP protocol with no client library, to see the wire itself."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlsplit

from bench.process import HOST

USER = {"X-Trino-User": "test"}
ENDLESS = "SELECT orderkey, partkey, suppkey, quantity FROM tpch.sf1000.lineitem"


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


class Http:
    """Sends every request to one port, whichever host its URI names."""

    def __init__(self, port):
        self.port = port

    def send(self, method, uri, body=None, headers=USER):
        with closing(HTTPConnection(HOST, self.port, timeout=60)) as connection:
            target = urlsplit(uri)._replace(scheme="", netloc="").geturl()
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, sql, headers=USER):
        return self.send("POST", "/v1/statement", sql.encode(), headers)

    def replies(self, sql, headers=USER):
        reply = self.post(sql, headers)
        yield reply
        while uri := reply.json.get("nextUri"):
            reply = self.send("GET", uri, headers=headers)
            yield reply

    def last(self, sql, headers=USER):
        return list(self.replies(sql, headers))[-1]

    def first_with_rows(self, sql, headers=USER):
        pages = (reply.json for reply in self.replies(sql, headers))
        page = next(page for page in pages if "data" in page or "error" in page)
        assert "error" not in page, page["error"]
        return page

    def info(self, query_id):
        return self.send("GET", f"/v1/query/{query_id}").json
