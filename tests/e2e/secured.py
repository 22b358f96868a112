"""Nodes with TLS and sign-in, and requests to them."""

import json
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg

import credentials
from bench.process import HOST, Server, free_ports, write_properties
from raw_http import Reply

SIGN_IN = "http-server.authentication.type"
JWT = "http-server.authentication.jwt."
KEYSTORE = "http-server.https.keystore.path"
SECRET = "internal-communication.shared-secret"

RULES = {
    "catalogs": [
        {"group": "admin", "allow": "owner"},
        {"catalog": "tpch", "allow": "read-only"},
    ],
    "queries": [{"group": "admin", "allow": ["execute", "view", "kill"]}, {"allow": ["execute"]}],
    "impersonation": [{"original_user": "east", "new_user": "bob"}],
    "system_information": [{"group": "admin", "allow": ["read"]}],
}

# With these a worker has only the keys that docs/security.md says it needs.
BARE_WORKER = {"coordinator": False, SIGN_IN: None, KEYSTORE: None, JWT + "key-file": None}
BARE_WORKER |= {JWT + "required-issuer": None, JWT + "required-audience": None}
NO_TLS = dict.fromkeys(
    ["http-server.https.enabled", "internal-communication.https.required", KEYSTORE]
)


class Ports(NamedTuple):
    https: int
    grpc: int
    postgres: int
    plain: int

    @classmethod
    def free(cls, nodes=1):
        ports = free_ports(4 * nodes)
        return [cls(*ports[first::nodes]) for first in range(nodes)]


def usual_files():
    """`ann` is an administrator, `bob` may read `tpch`, and `east` may also act as `bob`."""
    often = "10ms"
    return {
        "server.pem": credentials.pem_keystore(),
        "root.pem": credentials.certificate_pem(credentials.authority()),
        "password.db": credentials.password_file(),
        "token.pem": credentials.key_file("rsa"),
        "groups.txt": "admin:ann\n",
        "rules.json": json.dumps(RULES),
        "password-authenticator.properties": {
            "password-authenticator.name": "file",
            "file.password-file": "password.db",
            "file.refresh-period": often,
        },
        "group-provider.properties": {
            "group-provider.name": "file",
            "file.group-file": "groups.txt",
            "file.refresh-period": often,
        },
        "access-control.properties": {
            "access-control.name": "file",
            "security.config-file": "rules.json",
            "security.refresh-period": often,
        },
        "catalog/tpch.properties": {"connector.name": "tpch"},
        "catalog/memory.properties": {"connector.name": "memory"},
    }


def save(path, content):
    """In one step, since a running node may read it. A mapping is written as properties."""
    draft = path.with_name(path.name + ".draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        write_properties(draft, content)
    else:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.replace(path)


class Node(Server):
    """`config` and `files` are laid over the usual ones, and a value of None takes one away."""

    def __init__(self, binary, folder, config=None, files=None, ports=None, environment=None):
        self.folder, self.ports = folder, ports or Ports.free()[0]
        self.truststore = str(folder / "root.pem")
        config = {
            "http-server.https.enabled": True,
            "http-server.https.port": self.ports.https,
            "http-server.http.port": self.ports.plain,
            "grpc.port": self.ports.grpc,
            "postgres.port": self.ports.postgres,
            "internal-communication.https.required": True,
            SECRET: credentials.SHARED_SECRET,
            KEYSTORE: "server.pem",
            SIGN_IN: "PASSWORD,JWT",
            JWT + "key-file": "token.pem",
            JWT + "required-issuer": credentials.ISSUER,
            JWT + "required-audience": credentials.AUDIENCE,
        } | (config or {})
        config = {name: value for name, value in config.items() if value is not None}
        for name, content in (
            usual_files() | {"config.properties": config} | (files or {})
        ).items():
            if content is not None:
                save(folder / name, content)
        self.has_tls = "http-server.https.enabled" in config
        variables = [f"{name}={value}" for name, value in (environment or {}).items()]
        command = ["env", *variables, binary, "server", "--etc", folder]
        super().__init__(command, folder, self.ports.https if self.has_tls else self.ports.plain)

    @property
    def url(self):
        return f"{'https' if self.has_tls else 'http'}://{HOST}:{self.port}"

    def await_health(self, aspect="ready"):
        def is_so():
            with suppress(OSError, HTTPException):
                return self.send("GET", f"/health/{aspect}", plain=True).status == 200

        self.wait_until(is_so, f"it was {aspect}")
        return self

    def send(self, method, uri, headers=None, body=None, plain=False):
        if plain or not self.has_tls:
            connection = HTTPConnection(HOST, self.ports.plain, timeout=60)
        else:
            connection = HTTPSConnection(
                HOST, self.port, timeout=60, context=credentials.trusting()
            )
        with closing(connection):
            target = urlsplit(uri)._replace(scheme="", netloc="").geturl()
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def submit(self, sql, headers, plain=False):
        return self.send("POST", "/v1/statement", headers, sql.encode(), plain)

    def finish(self, reply, headers, plain=False):
        """The rows, or the name of the error, or the status of a refusal."""
        rows = []
        while reply.status == 200:
            page = reply.json
            rows += map(tuple, page.get("data", []))
            if "nextUri" not in page:
                return page["error"]["errorName"] if "error" in page else rows
            reply = self.send("GET", page["nextUri"], headers, plain=plain)
        return reply.status

    def run(self, sql, headers, plain=False):
        return self.finish(self.submit(sql, headers, plain), headers, plain)

    def whoami(self, headers, plain=False):
        outcome = self.run("SELECT current_user", headers, plain)
        return outcome[0][0] if isinstance(outcome, list) else outcome

    def postgres(self, user, password, **options):
        usual = {"dbname": "tpch", "sslmode": "verify-full", "sslrootcert": self.truststore}
        place = {"host": HOST, "port": self.ports.postgres, "passfile": str(self.folder / "none")}
        return psycopg.connect(
            user=user, password=password, autocommit=True, **place, **usual | options
        )

    def audit(self):
        # A last line with no end is still being written.
        lines = (self.folder / "var" / "audit.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]


class Nodes(ExitStack):
    """Starts nodes, each in a new folder unless it is given one, and ends them all."""

    def __init__(self, binary, tmp_path_factory):
        super().__init__()
        self._binary, self._folders = binary, tmp_path_factory

    def launch(self, config=None, files=None, folder=None, **options):
        node = Node(self._binary, folder or self._folders.mktemp("node"), config, files, **options)
        self.callback(node.kill)
        return node

    def start(self, config=None, files=None, **options):
        return self.launch(config, files, **options).await_health()
