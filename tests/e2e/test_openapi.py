"""The REST API's description is valid, names every route, and holds for real responses."""

import json
import re
from urllib.parse import urlsplit

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from console import ENDLESS, PATIENCE, REPO, REPORT, busy_cluster
from database_source import wait_until
from raw_http import USER, Http
from secured import Nodes

DESCRIPTION = json.loads((REPO / "coordinator" / "console" / "openapi.json").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DESCRIPTION["paths"].items()
    for method, operation in item.items()
    if method not in ("description", "parameters")
}
# test_data_centers.py calls it, since it takes a gRPC client.
GRPC = ("POST", "/tributary.v1.DataCenter/{call}")


class Described(Http):
    """Checks each response against the description."""

    def __init__(self, port):
        super().__init__(port)
        self.called = set()

    def send(self, method, uri, body=None, headers=USER):
        reply = super().send(method, uri, body, headers)
        self.called.add(check(method, uri, reply))
        return reply


def check(method, uri, reply):
    (key,) = (
        (verb, path)
        for verb, path in OPERATIONS
        if verb == method and re.fullmatch(re.sub(r"\{\w+}", "[^/]+", path), urlsplit(uri).path)
    )
    responses = OPERATIONS[key]["responses"]
    response = responses.get(str(reply.status)) or responses.get(f"{reply.status // 100}XX")
    assert response, (key, reply.status, reply.body)
    if "$ref" in response:
        response = DESCRIPTION["components"]["responses"][response["$ref"].split("/")[-1]]
    if reply.body:
        media_type = reply.headers.get_content_type()
        schema = response["content"][media_type].get("schema", {})
        value = json.loads(reply.body) if media_type == "application/json" else reply.body.decode()
        Draft202012Validator(schema | {"components": DESCRIPTION["components"]}).validate(value)
    return key


def without_names(path):
    return re.sub(r"\{[^}]*}", "{}", path)


def test_the_description_is_valid():
    OpenAPIV31SpecValidator(DESCRIPTION).validate()


def test_every_route_in_the_source_is_described():
    folders = [REPO / "coordinator" / "src", REPO / "crates" / "cli" / "src"]
    source = "".join(file.read_text() for folder in folders for file in folder.rglob("*.rs"))
    routes = re.findall(r'\.route(?:_service)?\(\s*"([^"]+)"', source)
    assert set(map(without_names, routes)) == set(map(without_names, DESCRIPTION["paths"]))


@pytest.fixture
def api(binary, tmp_path):
    with busy_cluster(binary, tmp_path) as cluster:
        yield Described(cluster.coordinator.port)


def test_real_responses_are_as_described(api):
    call_statements_and_queries(api)
    call_the_pre_check(api)
    call_catalogs(api)
    for method, path in OPERATIONS:
        if method != "POST" and method != "PUT" and "{" not in path:
            assert api.send(method, path).status < 400
    for name in ["main.js", "theme.css", "icon.svg", "index.html", "openapi.json"]:
        assert api.send("GET", f"/ui/{name}").status == 200
    assert api.send("GET", "/ui/types.d.ts").status == 404
    assert set(OPERATIONS) - api.called == {GRPC}

    assert api.send("GET", "/v1/session").json["version"] == DESCRIPTION["info"]["version"]
    # An empty list would fit any schema.
    for path in ["/v1/cluster", "/v1/lineage"]:
        assert all(api.send("GET", path).json.values())
    assert api.send("GET", "/v1/openapi.json").json == DESCRIPTION


def call_statements_and_queries(api):
    statements = [
        REPORT.format("F"),
        "SELECT ARRAY[1], CAST(ROW(1) AS ROW(a int)), name FROM tpch.tiny.region WHERE name = NULL",
        "CREATE TABLE memory.default.names AS SELECT upper(name) AS name FROM tpch.tiny.region",
        "USE tpch.tiny",
        "SELECT nothing",
    ]
    for sql in statements:
        query = api.last(sql).json["id"]
        assert api.info(query)["query"] == sql
        assert api.send("GET", f"/v1/query/{query}/profile").json["query"] == sql

    first = api.post(ENDLESS).json
    profile = f"/v1/query/{first['id']}/profile"
    assert api.send("GET", profile).json["state"] == "QUEUED"
    uri = api.send("GET", first["nextUri"]).json["nextUri"]
    wait_until(lambda: len(api.send("GET", profile).json["stages"]) > 1, PATIENCE)
    refusals_and_the_end = [
        ("HEAD", uri, 200),
        ("DELETE", f"/v1/query/{first['id']}", 204),
        ("DELETE", uri, 204),
        ("GET", "/v1/query/unknown", 410),
        ("GET", "/v1/query/unknown/profile", 410),
        ("DELETE", "/v1/query/unknown", 410),
        ("GET", "/v1/query?state=ASLEEP", 400),
        ("GET", "/v1/history?limit=10001", 400),
        ("POST", "/v1/statement", 400),
    ]
    for method, target, status in refusals_and_the_end:
        assert api.send(method, target).status == status, target


def call_the_pre_check(api):
    script = f"{REPORT.format('F')}; SELECT nothing FROM lake.ods.orders WHERE custkey = NULL"
    for form in ["json", "text", "sarif", "openlineage"]:
        assert api.send("POST", f"/v1/check?format={form}", script).status == 200
    request = {"dialect": "hive", "files": [{"name": "daily.hql", "sql": "SELECT 1"}]}
    headers = USER | {"Content-Type": "application/json"}
    assert api.send("POST", "/v1/check", json.dumps(request), headers).status == 200
    assert api.send("POST", "/v1/check?dialect=latin", script).status == 400


def call_catalogs(api):
    information = json.dumps({"catalogName": "more", "connectorName": "memory"})
    disposition = 'Content-Disposition: form-data; name="catalogInformation"'
    form = f"--edge\r\n{disposition}\r\n\r\n{information}\r\n--edge--\r\n"
    headers = USER | {"Content-Type": "multipart/form-data; boundary=edge"}
    for method, status in [("PUT", 404), ("POST", 201), ("POST", 302), ("PUT", 201)]:
        assert api.send(method, "/v1/catalog", form, headers).status == status
    assert [api.send("DELETE", "/v1/catalog/more").status for _ in range(2)] == [204, 404]


def test_just_the_routes_that_are_described_as_open_need_no_sign_in(binary, tmp_path_factory):
    with Nodes(binary, tmp_path_factory) as nodes:
        node = nodes.start()
        for (method, path), operation in OPERATIONS.items():
            uri = re.sub(r"\{\w+}", "1", path)
            reply = node.send(method, uri)
            check(method, uri, reply)
            assert (reply.status != 401) == (operation.get("security") == []), (method, path)
