"""Nodes and data centres of another version are refused, and both sides are told why."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from trino.exceptions import TrinoQueryError

from bench.cluster import Cluster, write_etc
from bench.process import HOST, Server, free_ports
from credentials import as_node
from flight_messages import message

SECRET = "a secret that only these nodes share"
CONFIG = {"internal-communication.shared-secret": SECRET}
HEADER = "x-tributary-version"
ASK = "/tributary.v1.DataCenter/Ask"


@pytest.fixture(scope="module")
def ours(binary):
    return subprocess.check_output([binary, "--version"], text=True).split()[1]


@pytest.fixture(scope="module")
def node(binary, tmp_path_factory):
    """Coordinates and works, and so has every service."""
    with Cluster(binary, tmp_path_factory.mktemp("versions"), {}, config=CONFIG) as cluster:
        yield cluster


def grpc_address(node):
    return node.flight_uri.removeprefix("grpc://")


def send(address, method, request=b"", headers=None):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary(method)(request, 60, list((headers or {}).items()))


def refusal(ours, theirs):
    return f"Tributary {ours} refuses a call from Tributary {theirs}"


def await_log(server, words):
    server.wait_until(lambda: words in server.log.read_text(), f"it logged: {words}")


@contextmanager
def disguise(address, change):
    """Passes calls on as `change` makes them. Yields its HTTP and its gRPC address."""

    class Relay(grpc.GenericRpcHandler):
        def service(self, call):
            def pass_on(request, context):
                headers = {k: v for k, v in call.invocation_metadata if k.startswith("x-")}
                try:
                    return send(address, call.method, *change(request, headers))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())

            return grpc.unary_unary_rpc_method_handler(pass_on)

    class Info(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"grpcUri": relay_url}).encode())

        def log_message(self, *_):
            pass

    relay = grpc.server(ThreadPoolExecutor(4), [Relay()])
    relay_url = f"http://{HOST}:{relay.add_insecure_port(f'{HOST}:0')}"
    with ThreadingHTTPServer((HOST, 0), Info) as info:
        threading.Thread(target=info.serve_forever, daemon=True).start()
        relay.start()
        try:
            yield f"http://{HOST}:{info.server_port}", relay_url
        finally:
            relay.stop(0).wait()
            info.shutdown()


def as_version(ours, theirs):
    """Only a caller that names its own version is changed, and so refused."""
    return lambda request, headers: (
        request,
        {name: theirs if value == ours else value for name, value in headers.items()},
    )


@pytest.mark.parametrize(
    "method", ["Coordinator/Announce", "Peer/CallStore", "Peer/Exchange", "Worker/EndQuery"]
)
def test_each_service_refuses_another_version(node, ours, method):
    with pytest.raises(grpc.RpcError) as raised:
        send(grpc_address(node), f"/tributary.v1.{method}", b"", as_node(SECRET) | {HEADER: "9.9"})
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert refusal(ours, "9.9") in raised.value.details()


def test_the_secret_is_checked_before_the_version(node, ours):
    address, method = grpc_address(node), "/tributary.v1.Worker/EndQuery"
    send(address, method, b"", as_node(SECRET) | {HEADER: ours})
    with pytest.raises(grpc.RpcError) as raised:
        send(address, method, b"", as_node("another") | {HEADER: "a stranger"})
    assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert "a stranger" not in node.coordinator.log.read_text()


@pytest.mark.parametrize(("coordinates", "theirs"), [(False, "9.1"), (True, "9.2")])
def test_both_sides_say_why_a_node_cannot_join(binary, node, ours, tmp_path, coordinates, theirs):
    port, grpc_port = free_ports(2)
    with disguise(grpc_address(node), as_version(ours, theirs)) as (url, _):
        config = {
            "coordinator": coordinates,
            "node.id": "late",
            "http-server.http.port": port,
            "grpc.port": grpc_port,
            "discovery.uri": f"{url},http://{HOST}:{port}" if coordinates else url,
        }
        write_etc(tmp_path, {}, CONFIG | config)
        late = Server([binary, "server", "--etc", tmp_path], tmp_path, port)
        try:
            for server in (late, node.coordinator):
                await_log(server, refusal(ours, theirs))
            assert late.get("/health/ready") is None
            assert node.query("SELECT node_id FROM system.runtime.nodes") == [("coordinator",)]
        finally:
            late.kill()


def test_a_data_centre_of_another_version_is_served(node):
    caller = message("west", None, None, None, "9.3", 1)
    address = f"{HOST}:{node.coordinator.port}"
    assert b"answer" in send(address, ASK, message(caller, "SELECT 1 AS answer", 1))


def test_a_data_centre_with_a_later_protocol_is_refused(node, ours, start_cluster):
    def later(request, headers):
        # Protobuf merges a field that comes again, so the caller keeps its own version.
        return request + message(message(None, None, None, None, None, 99)), headers

    with disguise(f"{HOST}:{node.coordinator.port}", later) as (_, url):
        east = {"connector.name": "dc", "connection-url": url, "dc.protocol": "TRIBUTARY"}
        with pytest.raises(TrinoQueryError) as raised:
            start_cluster({"east": east}).query("SELECT * FROM east.system.runtime.nodes")
    assert refusal(ours, ours) in raised.value.message
    assert "up to 1, and the call is in 99" in raised.value.message
    await_log(node.coordinator, "the call is in 99")
