"""Every way into a node, against no, wrong, lesser and right credentials."""

import json
import os
import re
import tomllib
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import grpc
import psycopg
import pytest
from pyarrow import flight

import credentials
from bench import home
from bench.process import HOST
from credentials import PASSWORDS, as_node, basic, bearer, token
from flight_messages import command, message, packed
from secured import Node, Nodes

ANN, BOB, EAST = basic("ann"), basic("bob"), basic("east")
# Only `ann` may use the catalog `memory`.
READ = "SELECT pay FROM memory.default.salaries"
WRITE = "INSERT INTO memory.default.salaries SELECT 0 WHERE false"
ROWS = [(7,)]
ENDLESS = "SELECT sum(orderkey) FROM tpch.sf10000.orders"

PAGE = "/v1/statement/{node}/{query}/{slug}/{token}"
FLIGHT = "/arrow.flight.protocol.FlightService/"
DATA_CENTER = "/tributary.v1.DataCenter/"
OK, DENIED, UNKNOWN = "OK", "PERMISSION_DENIED", "UNAUTHENTICATED"
UNSERVED, SHOWN, HIDDEN, LET_IN = "UNIMPLEMENTED", "shown", "hidden", "let in"


@dataclass
class Visit:
    """One try at an entrance, by `user` with `headers`."""

    node: Node
    name: str
    user: str
    headers: dict
    plain: bool = False

    def http(self, body=None, path=None, headers=None):
        method, route = self.name.split()
        headers = self.headers | (headers or {})
        return self.node.send(method, path or route, headers, body, self.plain)

    def grpc(self, request=b""):
        return call(self.node, self.name.split()[0], self.headers, request)


def call(node, method, headers, request):
    """The status and the replies. On the wire, every kind of call is a stream each way."""
    port = node.ports.https if method.startswith(DATA_CENTER) else node.ports.grpc
    trust = grpc.ssl_channel_credentials(Path(node.truststore).read_bytes())
    with grpc.secure_channel(f"{HOST}:{port}", trust, [("grpc.enable_http_proxy", 0)]) as channel:
        replies = channel.stream_stream(method)(
            iter([request]), metadata=list(headers.items()), timeout=60
        )
        try:
            return OK, list(replies)
        except grpc.RpcError as error:
            return error.code().name, []


def flight_info(node, name, headers, *fields):
    status, replies = call(node, FLIGHT + "GetFlightInfo", headers, descriptor(name, *fields))
    return status, flight.FlightInfo.deserialize(replies[0]) if replies else None


def descriptor(name, *fields):
    return command(name, *fields).serialize()


def redeem(node, info, headers):
    return call(node, FLIGHT + "DoGet", headers, info.endpoints[0].ticket.serialize())


def remote_query(user, sql):
    return message(message(user), sql)


def start_transfer(node, user, headers):
    request = message(message(user), "SELECT 1", None, 600_000)
    status, (transfer,) = call(node, DATA_CENTER + "Start", headers, request)
    assert status == OK and DENIED.encode() not in transfer
    return transfer


# Each of the following makes a visit, and tells how it went.


def bare(visit):
    return visit.http().status


def statement(visit):
    outcome = visit.node.run(READ, visit.headers, visit.plain)
    return OK if outcome == ROWS else outcome


def page_of_ann(visit):
    return visit.http(path=visit.node.submit(READ, ANN).json["nextUri"]).status


def query_of_ann(visit):
    return visit.http(path=f"/v1/query/{visit.node.submit(READ, ANN).json['id']}").status


def shows(reply, word):
    return reply.status if reply.status != 200 else SHOWN if word.encode() in reply.body else HIDDEN


def list_of_queries(visit):
    query_id = visit.node.submit(READ, ANN).json["id"]
    return shows(visit.http(), query_id)


def profile_of_ann(visit):
    return visit.http(path=f"/v1/query/{visit.node.submit(READ, ANN).json['id']}/profile").status


def history(visit):
    mark = uuid.uuid4().hex
    assert visit.node.run(f"{READ} -- {mark}", ANN) == ROWS
    return shows(visit.http(), mark)


def lineage(visit):
    return shows(visit.http(), "salaries")


def list_of_catalogs(visit):
    return shows(visit.http(), "memory")


def check(visit):
    """The lineage of a `*` names the table's columns."""
    return shows(visit.http(b"SELECT * FROM memory.default.salaries"), "pay")


def new_catalog(node, exists):
    name = f"c{uuid.uuid4().hex}"
    if exists:
        assert node.run(f"CREATE CATALOG {name} USING tpch", ANN) == []
    return name


def catalog_form(visit):
    name = new_catalog(visit.node, exists=visit.name.startswith("PUT"))
    information = json.dumps({"catalogName": name, "connectorName": "tpch"})
    part = 'Content-Disposition: form-data; name="catalogInformation"'
    body = f"--b\r\n{part}\r\n\r\n{information}\r\n--b--\r\n"
    return visit.http(body, headers={"content-type": "multipart/form-data; boundary=b"}).status


def catalog_by_name(visit):
    return visit.http(path=f"/v1/catalog/{new_catalog(visit.node, exists=True)}").status


def empty(visit):
    return visit.grpc()[0]


def part_of(visit):
    """The command or the action that the entrance's name ends in."""
    return visit.name.split()[1]


def described(*fields):
    return lambda visit: visit.grpc(descriptor(part_of(visit), *fields))[0]


def put(*fields):
    return lambda visit: visit.grpc(message(descriptor(part_of(visit), *fields)))[0]


def action(*fields):
    def act(visit):
        name = part_of(visit)
        return visit.grpc(message(name, packed(f"Action{name}Request", *fields)))[0]

    return act


def listing(word):
    def look(visit):
        status, info = flight_info(visit.node, part_of(visit), visit.headers)
        if status != OK:
            return status
        status, replies = redeem(visit.node, info, visit.headers)
        return status if status != OK else SHOWN if word.encode() in b"".join(replies) else HIDDEN

    return look


def ticket_of_ann(visit):
    _, info = flight_info(visit.node, "CommandStatementQuery", ANN, READ)
    return redeem(visit.node, info, visit.headers)[0]


def cancel_request(name, info):
    if name == "CancelQuery":
        return message(name, packed("ActionCancelQueryRequest", info.serialize()))
    return message(name, message(info.serialize()))


def flight_of_ann(visit):
    _, info = flight_info(visit.node, "CommandStatementQuery", ANN, READ)
    return visit.grpc(cancel_request(part_of(visit), info))[0]


def remote_statement(visit):
    status, replies = visit.grpc(remote_query(visit.user, READ))
    return DENIED if DENIED.encode() in b"".join(replies) else status


def remote_user_ann(visit):
    """A query's own failure comes only with its pages, so this asks to run as another user."""
    status, replies = visit.grpc(remote_query("ann", READ))
    return DENIED if DENIED.encode() in b"".join(replies) else status


def transfer_of_ann(visit):
    transfer = start_transfer(visit.node, "ann", ANN)
    return visit.grpc(message(transfer) if visit.name.endswith("Fetch") else transfer)[0]


def as_a_node(visit):
    """An empty request may well be turned down, but only by the service itself."""
    status = empty(visit)
    return status if status in (UNKNOWN, UNSERVED, "UNAVAILABLE", "DEADLINE_EXCEEDED") else LET_IN


def postgres(visit):
    try:
        with visit.node.postgres(visit.user, visit.headers.get("password")) as connection:
            return OK if connection.execute(READ).fetchall() == ROWS else "other rows"
    except psycopg.errors.InsufficientPrivilege:
        return DENIED
    except psycopg.OperationalError as error:
        reasons = "no password supplied|Invalid credentials|signature is wrong"
        return UNKNOWN if re.search(reasons, str(error)) else str(error)


@dataclass
class Entrance:
    visit: Callable[[Visit], object]
    # What comes of no or wrong credentials, of those of `bob`, and of the right ones.
    stranger: object
    lesser: object
    right: object
    on_workers: bool = False


OPEN = Entrance(bare, 200, 200, 200, on_workers=True)
FOR_COORDINATORS = Entrance(as_a_node, UNKNOWN, UNKNOWN, LET_IN)
FOR_WORKERS = Entrance(as_a_node, UNKNOWN, UNKNOWN, LET_IN, on_workers=True)
TABLE, PREPARED = ("memory", "default", "salaries"), message(READ)
INFO, SCHEMA = FLIGHT + "GetFlightInfo ", FLIGHT + "GetSchema "
PUT, ACTION = FLIGHT + "DoPut ", FLIGHT + "DoAction "

ENTRANCES = {
    "GET /v1/info": OPEN,
    "GET /v1/info/state": OPEN,
    "GET /health/live": OPEN,
    "GET /health/ready": OPEN,
    "GET /health/active": Entrance(bare, 200, 200, 200),
    "GET /metrics": Entrance(bare, 401, 403, 200, on_workers=True),
    "POST /v1/statement": Entrance(statement, 401, DENIED, OK),
    "HEAD /v1/statement": Entrance(bare, 401, 200, 200),
    f"GET {PAGE}": Entrance(page_of_ann, 401, 403, 200),
    f"HEAD {PAGE}": Entrance(page_of_ann, 401, 403, 200),
    f"DELETE {PAGE}": Entrance(page_of_ann, 401, 403, 204),
    "GET /v1/catalog": Entrance(list_of_catalogs, 401, HIDDEN, SHOWN),
    "POST /v1/catalog": Entrance(catalog_form, 401, 403, 201),
    "PUT /v1/catalog": Entrance(catalog_form, 401, 403, 201),
    "DELETE /v1/catalog/{name}": Entrance(catalog_by_name, 401, 403, 204),
    "POST /v1/check": Entrance(check, 401, HIDDEN, SHOWN),
    "GET /v1/query": Entrance(list_of_queries, 401, HIDDEN, SHOWN),
    "GET /v1/query/{query}": Entrance(query_of_ann, 401, 403, 200),
    "DELETE /v1/query/{query}": Entrance(query_of_ann, 401, 403, 204),
    "GET /v1/query/{query}/profile": Entrance(profile_of_ann, 401, 403, 200),
    "GET /v1/history": Entrance(history, 401, HIDDEN, SHOWN),
    "GET /v1/lineage": Entrance(lineage, 401, HIDDEN, SHOWN),
    "GET /v1/proposals": Entrance(bare, 401, 200, 200),
    "GET /v1/session": Entrance(bare, 401, 200, 200),
    "GET /v1/cluster": Entrance(bare, 401, 200, 200),
    "GET /v1/openapi.json": Entrance(bare, 401, 200, 200),
    # The console
    "GET /": Entrance(bare, 401, 303, 303),
    "GET /ui": Entrance(bare, 401, 303, 303),
    "GET /ui/": Entrance(bare, 401, 200, 200),
    "GET /ui/{name}": Entrance(lambda visit: visit.http(path="/ui/main.js").status, 401, 200, 200),
    # Flight SQL
    FLIGHT + "Handshake": Entrance(empty, UNKNOWN, OK, OK),
    FLIGHT + "ListActions": Entrance(empty, UNKNOWN, OK, OK),
    FLIGHT + "ListFlights": Entrance(empty, UNKNOWN, UNSERVED, UNSERVED),
    FLIGHT + "PollFlightInfo": Entrance(empty, UNKNOWN, UNSERVED, UNSERVED),
    FLIGHT + "DoExchange": Entrance(empty, UNKNOWN, UNSERVED, UNSERVED),
    FLIGHT + "DoGet": Entrance(ticket_of_ann, UNKNOWN, DENIED, OK),
    INFO + "CommandStatementQuery": Entrance(described(READ), UNKNOWN, DENIED, OK),
    INFO + "CommandPreparedStatementQuery": Entrance(described(PREPARED), UNKNOWN, DENIED, OK),
    INFO + "CommandGetCatalogs": Entrance(listing("memory"), UNKNOWN, HIDDEN, SHOWN),
    INFO + "CommandGetDbSchemas": Entrance(listing("memory"), UNKNOWN, HIDDEN, SHOWN),
    INFO + "CommandGetTables": Entrance(listing("salaries"), UNKNOWN, HIDDEN, SHOWN),
    INFO + "CommandGetTableTypes": Entrance(described(), UNKNOWN, OK, OK),
    INFO + "CommandGetSqlInfo": Entrance(described(), UNKNOWN, OK, OK),
    INFO + "CommandGetXdbcTypeInfo": Entrance(described(), UNKNOWN, OK, OK),
    # These four have no rows, whatever the table.
    INFO + "CommandGetPrimaryKeys": Entrance(described(*TABLE), UNKNOWN, OK, OK),
    INFO + "CommandGetExportedKeys": Entrance(described(*TABLE), UNKNOWN, OK, OK),
    INFO + "CommandGetImportedKeys": Entrance(described(*TABLE), UNKNOWN, OK, OK),
    INFO + "CommandGetCrossReference": Entrance(described(*TABLE, *TABLE), UNKNOWN, OK, OK),
    SCHEMA + "CommandStatementQuery": Entrance(described(READ), UNKNOWN, DENIED, OK),
    SCHEMA + "CommandPreparedStatementQuery": Entrance(described(PREPARED), UNKNOWN, DENIED, OK),
    PUT + "CommandStatementUpdate": Entrance(put(WRITE), UNKNOWN, DENIED, OK),
    PUT + "CommandPreparedStatementUpdate": Entrance(put(message(WRITE)), UNKNOWN, DENIED, OK),
    # It only binds values, and runs nothing.
    PUT + "CommandPreparedStatementQuery": Entrance(put(PREPARED), UNKNOWN, OK, OK),
    ACTION + "CreatePreparedStatement": Entrance(action(READ), UNKNOWN, DENIED, OK),
    ACTION + "ClosePreparedStatement": Entrance(action(PREPARED), UNKNOWN, OK, OK),
    ACTION + "BeginTransaction": Entrance(action(), UNKNOWN, OK, OK),
    ACTION + "EndTransaction": Entrance(action("id", 1), UNKNOWN, OK, OK),
    ACTION + "CancelFlightInfo": Entrance(flight_of_ann, UNKNOWN, DENIED, OK),
    ACTION + "CancelQuery": Entrance(flight_of_ann, UNKNOWN, DENIED, OK),
    # Other data centres
    DATA_CENTER + "Ask": Entrance(remote_statement, UNKNOWN, DENIED, OK),
    DATA_CENTER + "Start": Entrance(remote_user_ann, UNKNOWN, DENIED, OK),
    DATA_CENTER + "Fetch": Entrance(transfer_of_ann, UNKNOWN, DENIED, OK),
    DATA_CENTER + "Keep": Entrance(transfer_of_ann, UNKNOWN, DENIED, OK),
    DATA_CENTER + "Release": Entrance(transfer_of_ann, UNKNOWN, DENIED, OK),
    # Other nodes. Here even an administrator's password is a lesser credential.
    "/tributary.v1.Coordinator/Announce": FOR_COORDINATORS,
    "/tributary.v1.Coordinator/GetCatalogs": FOR_COORDINATORS,
    "/tributary.v1.Coordinator/NextSplit": FOR_COORDINATORS,
    "/tributary.v1.Coordinator/ReportKeys": FOR_COORDINATORS,
    "/tributary.v1.Peer/CallStore": FOR_COORDINATORS,
    "/tributary.v1.Peer/Exchange": FOR_COORDINATORS,
    "/tributary.v1.Peer/KeepCopy": FOR_COORDINATORS,
    "/tributary.v1.Peer/SealCopy": FOR_COORDINATORS,
    "/tributary.v1.Peer/ListQueries": FOR_COORDINATORS,
    "/tributary.v1.Peer/ListTasks": FOR_COORDINATORS,
    "/tributary.v1.Peer/ListCheckHits": FOR_COORDINATORS,
    "/tributary.v1.Peer/ReadHistory": FOR_COORDINATORS,
    "/tributary.v1.Peer/KillQuery": FOR_COORDINATORS,
    "/tributary.v1.Worker/EndQuery": FOR_WORKERS,
    "/worker.WorkerService/CoordinatorChannel": FOR_WORKERS,
    "/worker.WorkerService/ExecuteTask": FOR_WORKERS,
    "/worker.WorkerService/GetWorkerInfo": FOR_WORKERS,
    "PostgreSQL": Entrance(postgres, UNKNOWN, DENIED, OK),
}
ROUTES = [name for name in ENTRANCES if re.match("[A-Z]+ /", name)]


def visitors(entrance):
    """For each, what is expected, the user and the headers."""
    forged = token("ann", signer=credentials.key("rsa", "another"))
    if entrance.visit is as_a_node:
        return {
            "nothing": (entrance.stranger, "ann", {}),
            "a wrong secret": (entrance.stranger, "ann", as_node("wrong")),
            "an empty secret": (entrance.stranger, "ann", as_node("")),
            "a password": (entrance.lesser, "ann", ANN),
            "a token": (entrance.lesser, "ann", bearer(token("ann"))),
            "the secret": (entrance.right, "ann", as_node()),
        }
    if entrance.visit is postgres:
        return {
            "nothing": (entrance.stranger, "ann", {}),
            "a wrong password": (entrance.stranger, "ann", {"password": PASSWORDS["bob"]}),
            "a wrong token": (entrance.stranger, "ann", {"password": forged}),
            "a lesser password": (entrance.lesser, "bob", {"password": PASSWORDS["bob"]}),
            "a lesser token": (entrance.lesser, "bob", {"password": token("bob")}),
            "the password": (entrance.right, "ann", {"password": PASSWORDS["ann"]}),
            "the token": (entrance.right, "ann", {"password": token("ann")}),
        }
    return {
        "nothing": (entrance.stranger, "ann", {}),
        "only a name": (entrance.stranger, "ann", {"x-trino-user": "ann"}),
        "a wrong password": (entrance.stranger, "ann", basic("ann", PASSWORDS["bob"])),
        "a wrong token": (entrance.stranger, "ann", bearer(forged)),
        "the nodes' secret": (entrance.stranger, "ann", as_node() | {"x-trino-user": "ann"}),
        "a lesser password": (entrance.lesser, "bob", BOB),
        "a lesser token": (entrance.lesser, "bob", bearer(token("bob"))),
        "the password": (entrance.right, "ann", ANN),
        "the token": (entrance.right, "ann", bearer(token("ann"))),
    }


@pytest.fixture(scope="module")
def nodes(binary, tmp_path_factory):
    """The coordinator works too, and so has every service."""
    with Nodes(binary, tmp_path_factory) as started:
        coordinator = started.start({"catalog.management": "dynamic"})
        worker = started.start({"coordinator": False, "discovery.uri": coordinator.url})
        assert coordinator.run("CREATE TABLE memory.default.salaries AS SELECT 7 pay", ANN) == [
            (1,)
        ]
        yield {"coordinator": coordinator, "worker": worker}


@pytest.fixture
def node(nodes):
    return nodes["coordinator"]


@pytest.mark.parametrize(
    ("role", "name"),
    [("coordinator", name) for name in ENTRANCES]
    + [("worker", name) for name, entrance in ENTRANCES.items() if entrance.on_workers],
)
def test_each_visitor_gets_what_the_table_says(nodes, role, name):
    entrance, expected, outcomes = ENTRANCES[name], {}, {}
    for who, (outcome, user, headers) in visitors(entrance).items():
        expected[who] = outcome
        outcomes[who] = entrance.visit(Visit(nodes[role], name, user, headers))
    assert outcomes == expected


@pytest.mark.parametrize("name", ROUTES)
def test_the_plain_port_serves_only_the_open_routes(node, name):
    entrance = ENTRANCES[name]
    for headers in ({}, ANN, ANN | {"x-forwarded-proto": "https"}):
        outcome = entrance.visit(Visit(node, name, "ann", headers, plain=True))
        assert outcome == (200 if entrance.stranger == 200 else 403)


def source(*patterns):
    files = [file for pattern in patterns for file in sorted(home.REPO.glob(pattern))]
    texts = (file.read_text() for file in files if file.name != "tests.rs")
    return "\n".join(text.split("#[cfg(test)]\nmod tests {")[0] for text in texts)


SERVER_CODE = ("coordinator/src/**/*.rs", "worker/src/**/*.rs", "crates/cli/src/**/*.rs")


def routes_in_source():
    code = source(*SERVER_CODE)
    for found in re.finditer(r"\.route\(", code):
        end, depth = found.end(), 1
        while depth:
            depth += {"(": 1, ")": -1}.get(code[end], 0)
            end += 1
        path, handlers = code[found.end() : end - 1].split(",", 1)
        methods = re.findall(r"\b(get|head|post|put|patch|delete|options|any)\(", handlers)
        # Its calls are listed one by one.
        if handlers.strip() == "any_service(flight)":
            continue
        for method in methods or ["?"]:
            yield method.upper() + " " + path.strip().strip('"')


def rpcs_in_source():
    packages = tomllib.loads((home.REPO / "Cargo.lock").read_text())["package"]
    (version,) = (it["version"] for it in packages if it["name"] == "datafusion-distributed")
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    theirs = list(cargo.glob(f"registry/src/*/datafusion-distributed-{version}/**/worker.proto"))
    assert theirs, f"the source of datafusion-distributed {version} is not under {cargo}"
    for file in [*home.REPO.glob("proto/*.proto"), *theirs]:
        text = re.sub("//.*", "", file.read_text())
        for service, body in re.findall(r"^service (\w+) \{(.*?)^\}", text, re.M | re.S):
            package = re.search(r"^package ([\w.]+);", text, re.M)[1]
            yield from (f"/{package}.{service}/{rpc}" for rpc in re.findall(r"rpc (\w+)", body))


def test_the_table_has_every_route_and_call_in_the_source():
    code = source("coordinator/src/flight/*.rs")
    service = re.search(r"^impl FlightService for .*?^\}", code, re.M | re.S)[0]
    calls = {FLIGHT + it.title().replace("_", "") for it in re.findall(r"async fn (\w+)", service)}
    listed = {name if name in ROUTES else name.split()[0] for name in ENTRANCES}
    assert listed == {*routes_in_source(), *rpcs_in_source(), *calls, "PostgreSQL"}

    commands = re.findall(r"Command::(Command\w+)", code)
    actions = re.findall(r'"(\w+)" =>', source("coordinator/src/flight/actions.rs"))
    parts = {part for name in ENTRANCES if name.startswith(FLIGHT) for part in name.split()[1:]}
    assert parts == {*commands, *actions}

    # Any other service on a port would have calls that nothing above finds.
    wildcards = re.findall(r'"(/[\w.]+/)\{call\}"', source(*SERVER_CODE))
    assert sorted(wildcards) == [FLIGHT, DATA_CENTER]


def test_a_refusal_says_how_to_sign_in(node):
    challenges = node.submit("SELECT 1", {}).headers.get_all("www-authenticate")
    assert [challenge.split()[0] for challenge in challenges] == ["Basic", "Bearer"]


# Neither an administrator nor one who may act as `bob` has signed in as him.
OTHERS = {"an administrator": ANN, "a deputy": EAST | {"x-trino-user": "bob"}}


@pytest.mark.parametrize("other", OTHERS)
def test_pages_are_only_for_whoever_started_the_query(node, other):
    reply = node.submit("SELECT count(*) FROM tpch.tiny.nation", BOB)
    for method in ("GET", "HEAD", "DELETE"):
        assert node.send(method, reply.json["nextUri"], OTHERS[other]).status == 403
    assert node.finish(reply, bearer(token("bob"))) == [(25,)]


def test_the_slug_of_ones_own_query_opens_no_other(node):
    theirs, own = (node.submit(sql, who) for sql, who in [(READ, ANN), ("SELECT 1", BOB)])
    mixed = own.json["nextUri"].replace(own.json["id"], theirs.json["id"])
    assert [node.send(method, mixed, BOB).status for method in ("GET", "DELETE")] == [404, 404]
    assert node.finish(theirs, ANN) == ROWS


@pytest.mark.parametrize("other", OTHERS)
def test_a_ticket_is_only_for_whoever_started_the_query(node, other):
    _, info = flight_info(node, "CommandStatementQuery", BOB, "SELECT 'the row'")
    assert redeem(node, info, OTHERS[other]) == (DENIED, [])
    for name in ("CancelFlightInfo", "CancelQuery"):
        request = cancel_request(name, info)
        assert call(node, FLIGHT + "DoAction", OTHERS[other], request)[0] == DENIED
    assert b"the row" in b"".join(redeem(node, info, BOB)[1])


def test_a_transfer_is_only_for_whoever_started_the_query(node):
    transfer = start_transfer(node, "bob", EAST)
    for other in (ANN, BOB):
        assert call(node, DATA_CENTER + "Fetch", other, message(transfer))[0] == DENIED
        assert call(node, DATA_CENTER + "Release", other, transfer)[0] == DENIED
    assert call(node, DATA_CENTER + "Keep", EAST, transfer)[0] == OK


def test_a_query_is_seen_and_killed_only_by_its_owner_and_administrators(node):
    page = node.submit(ENDLESS, BOB).json
    query_id = page["id"]
    node.send("GET", page["nextUri"], BOB)
    tasks = f"SELECT 1 FROM system.runtime.tasks WHERE query_id = '{query_id}' LIMIT 1"
    state = f"SELECT state FROM system.runtime.queries WHERE query_id = '{query_id}'"
    kill = f"CALL system.runtime.kill_query(query_id => '{query_id}', message => 'enough')"
    try:
        node.wait_until(lambda: node.run(tasks, ANN) == [(1,)], "the query had tasks")
        assert (node.run(state, EAST), node.run(tasks, EAST)) == ([], [])
        assert node.run(kill, EAST) == DENIED
        for method in ("GET", "DELETE"):
            assert node.send(method, f"/v1/query/{query_id}", EAST).status == 403
        assert node.run(state, BOB) == node.run(state, ANN) == [("RUNNING",)]
    finally:
        assert node.run(kill, BOB) == []
    assert node.run(state, BOB) == [("FAILED",)]
