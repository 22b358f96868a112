"""TLS and sign-in as they are used: real clients, the files behind them, and whole clusters."""

import json
import os
import socket
import ssl
import stat
import subprocess
import threading
import time
import uuid
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pexpect
import psutil
import psycopg
import pytest
import requests
from adbc_driver_flightsql import dbapi
from cryptography.hazmat.primitives.serialization import PrivateFormat
from pyarrow import flight
from trino.auth import BasicAuthentication, JWTAuthentication
from trino.exceptions import HttpError, TrinoUserError

import credentials
from bench import client, home, trino_server
from bench.process import HOST
from credentials import PASSWORDS, SHARED_SECRET, basic, bearer, key, token
from secured import BARE_WORKER, JWT, KEYSTORE, NO_TLS, RULES, SECRET, SIGN_IN, Nodes, Ports, save

ANN, BOB, EAST = basic("ann"), basic("bob"), basic("east")
DENIED = "PERMISSION_DENIED"
WHOAMI = "SELECT current_user"
JOIN = "SELECT count(*) FROM tpch.tiny.orders JOIN tpch.tiny.customer USING (custkey)"
HASHED = {
    "htpasswd": ("a password", credentials.bcrypt_hash),
    "sha256": ("a password", credentials.pbkdf2_hash),
    "sha1": ("a password", lambda password: credentials.pbkdf2_hash(password, "sha1")),
    "accents": ("pässwörd", credentials.pbkdf2_hash),
}


@pytest.fixture(scope="module")
def shared(binary, tmp_path_factory):
    with Nodes(binary, tmp_path_factory) as started:
        yield started


@pytest.fixture
def nodes(binary, tmp_path_factory):
    with Nodes(binary, tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="module")
def node(shared):
    lines = "".join(f"{user}:{hashed(password)}\n" for user, (password, hashed) in HASHED.items())
    files = {"password.db": credentials.password_file() + lines}
    return shared.start({"catalog.management": "dynamic"}, files)


def await_log(node, text):
    node.wait_until(lambda: text in node.log.read_text(), f"it logged '{text}'")


# Clients


def by_trino(node, auth, sql=WHOAMI, **options):
    with requests.Session() as session:
        # Otherwise $REQUESTS_CA_BUNDLE would count for more than `verify`.
        session.trust_env, session.verify = False, node.truststore
        options = {"user": None, "http_scheme": "https", "http_session": session} | options
        with client.connect(node.port, auth=auth, **options) as connection:
            return client.query(connection, sql)


def test_the_python_client_signs_in(node):
    password = BasicAuthentication("ann", PASSWORDS["ann"])
    assert by_trino(node, password) == [("ann",)]
    assert len(by_trino(node, password, "SELECT orderkey FROM tpch.tiny.orders")) == 15000
    assert by_trino(node, JWTAuthentication(token("bob"))) == [("bob",)]
    for wrong in (None, BasicAuthentication("ann", "wrong"), JWTAuthentication("a.b.c")):
        with pytest.raises(HttpError, match="401"):
            by_trino(node, wrong, user="ann")


@pytest.mark.parametrize("user", HASHED)
def test_each_kind_of_hash_is_checked(node, user):
    password = HASHED[user][0]
    assert by_trino(node, BasicAuthentication(user, password)) == [(user,)]
    assert node.whoami(basic(user, password)) == user
    for wrong in ("", password + " ", password.upper(), password[:-1]):
        assert node.whoami(basic(user, wrong)) == 401


def test_an_unknown_user_is_refused_as_a_wrong_password_is(node):
    replies = [node.submit(WHOAMI, basic(user, "a password")) for user in ("ann", "nobody", "")]
    assert {(reply.status, reply.body) for reply in replies} == {(401, b"Invalid credentials")}


@pytest.mark.parametrize("header", ["", "Basic", "Basic !", "Basic YW5u", "Bearer .", "Digest a"])
def test_a_malformed_header_is_refused(node, header):
    assert node.whoami({"authorization": header, "x-trino-user": "ann"}) == 401


def test_the_java_client_signs_in(node):
    trino_server.install()
    trino = home.TOOLS / "trino"
    java = [trino / "bin/java", "-XX:TieredStopAtLevel=1", "-cp", trino / "opt/trino-server/lib/*"]
    arguments = [node.url, node.truststore, "ann", PASSWORDS["ann"], token("ann")]
    done = run([*java, Path(__file__).with_name("SignIn.java"), *arguments])
    assert done.returncode == 0, done.stderr
    by_password, by_token, refused = done.stdout.splitlines()
    assert (by_password, by_token) == ("[[ann]]", "[[ann]]")
    assert refused.startswith("Authentication failed")


def run(command, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TRINO_", "PG"))}
    return subprocess.run(
        command,
        env=inherited | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_psql_signs_in(node):
    place = f"host={HOST} port={node.ports.postgres} user=ann dbname=tpch"
    command = ["psql", "-XAtw", f"{place} sslmode=verify-full sslrootcert={node.truststore}"]
    assert run([*command, "-c", WHOAMI], PGPASSWORD=PASSWORDS["ann"]).stdout == "ann\n"
    assert "Invalid credentials" in run([*command, "-c", WHOAMI], PGPASSWORD="wrong").stderr


def test_psycopg_takes_a_token_only_for_its_own_user(node):
    with node.postgres("bob", token("bob")) as connection:
        assert connection.pgconn.ssl_in_use
        assert len(connection.execute("SELECT orderkey FROM tiny.orders").fetchall()) == 15000
    with pytest.raises(psycopg.OperationalError, match="cannot impersonate"):
        node.postgres("ann", token("bob"))


def test_psycopg_cancels_over_tls(node):
    marker = uuid.uuid4().hex
    running = (
        f"SELECT 1 FROM system.runtime.queries WHERE state = 'RUNNING' AND source = '{marker}'"
    )
    with closing(node.postgres("ann", PASSWORDS["ann"], application_name=marker)) as connection:
        connection.pgconn.send_query(b"SELECT sum(orderkey) FROM sf10000.orders")
        node.wait_until(lambda: node.run(running, ANN) == [(1,)], "the query ran")
        connection.cancel_safe()
        node.wait_until(lambda: node.run(running, ANN) == [], "the query ended")


def by_adbc(node, options):
    trust = {"adbc.flight.sql.client_option.tls_root_certs": Path(node.truststore).read_text()}
    uri = f"grpc+tls://{HOST}:{node.ports.grpc}"
    with dbapi.connect(uri, trust | options, autocommit=True) as link, link.cursor() as cursor:
        cursor.execute(WHOAMI)
        return cursor.fetchall()


def test_adbc_signs_in(node):
    header = "adbc.flight.sql.authorization_header"
    assert by_adbc(node, {"username": "ann", "password": PASSWORDS["ann"]}) == [("ann",)]
    assert by_adbc(node, {"username": "bob", "password": token("bob")}) == [("bob",)]
    assert by_adbc(node, {header: BOB["authorization"]}) == [("bob",)]
    assert by_adbc(node, {header: f"Bearer {token('bob')}"}) == [("bob",)]
    for wrong in ({}, {"username": "ann", "password": "wrong"}, {header: "Bearer ann"}):
        with pytest.raises(dbapi.Error, match=r"(?i)unauthenticated"):
            by_adbc(node, wrong)


def shell(binary, node, *options):
    return [binary, "sql", "--server", node.url, "--truststore-path", node.truststore, *options]


def test_the_shell_signs_in(binary, node):
    def ask(*options, **environment):
        sql = "SELECT 'I am ' || current_user"
        return run(shell(binary, node, "--execute", sql, *options), **environment)

    assert "I am ann" in ask("--user", "ann", "--password", TRINO_PASSWORD=PASSWORDS["ann"]).stdout
    assert "I am bob" in ask("--access-token", token("bob")).stdout
    assert "I am bob" in ask(TRINO_ACCESS_TOKEN=token("bob")).stdout
    refusals = {
        "needs a password": ask("--user", "ann"),
        "Invalid credentials": ask("--user", "ann", "--password", TRINO_PASSWORD="mistyped"),
        "TRINO_PASSWORD": ask("--user", "ann", "--password"),
        "expired": ask("--access-token", token("bob", exp=1000)),
    }
    for reason, done in refusals.items():
        assert done.returncode != 0 and reason in done.stderr
        assert "mistyped" not in done.stderr and "eyJ" not in done.stderr


def test_the_shell_asks_for_a_password_without_showing_it(binary, node):
    options = ["--user", "bob", "--password", "--execute", "SELECT 'I am ' || current_user"]
    program, *arguments = map(str, shell(binary, node, *options))
    with pexpect.spawn(program, arguments, env={}, encoding="utf-8", timeout=60) as terminal:
        terminal.expect("Password: ")
        assert terminal.waitnoecho()
        terminal.sendline(PASSWORDS["bob"])
        shown = terminal.read()
    assert "I am bob" in shown and PASSWORDS["bob"] not in shown


def test_the_shell_sends_nothing_to_a_server_that_it_does_not_trust(binary, node, tmp_path):
    save(tmp_path / "other.pem", credentials.certificate_pem(credentials.authority("other")))
    command = [binary, "sql", "--server", node.url, "--execute", WHOAMI]
    for trust in ([], ["--truststore-path", tmp_path / "other.pem"]):
        done = run([*command, *trust], TRINO_ACCESS_TOKEN=token("ann"))
        assert done.returncode != 0 and "certificate" in done.stderr


def test_the_checker_signs_in(binary, node, tmp_path):
    save(tmp_path / "query.sql", "SELECT name FROM tpch.tiny.nation")
    place = ["--server", node.url, "--truststore-path", node.truststore]
    command = [binary, "check", *place, tmp_path / "query.sql"]
    assert run(command, TRINO_ACCESS_TOKEN=token("bob")).returncode == 0
    assert "needs a password" in run(command).stderr


# TLS


def test_the_encrypted_ports_take_no_plain_connection(node):
    connection = HTTPConnection(HOST, node.port, timeout=60)
    with pytest.raises((OSError, HTTPException)):
        connection.request("GET", "/v1/info")
        connection.getresponse()
    connection.close()
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        node.postgres("ann", PASSWORDS["ann"], sslmode="disable")
    plain = flight.connect(f"grpc://{HOST}:{node.ports.grpc}")
    with plain, pytest.raises(flight.FlightUnavailableError):
        plain.list_actions()


def test_a_client_that_never_shakes_hands_holds_up_no_other(node):
    silent = [socket.create_connection((HOST, port)) for port in node.ports]
    try:
        assert node.whoami(ANN) == "ann"
        assert by_adbc(node, {"username": "ann", "password": PASSWORDS["ann"]}) == [("ann",)]
        node.postgres("ann", PASSWORDS["ann"]).close()
    finally:
        for each in silent:
            each.close()


def as_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def certificates_first():
    private, chain = credentials.identity("rsa")
    pem = credentials.private_pem(private, PrivateFormat.TraditionalOpenSSL)
    return f"Bag Attributes\n{credentials.certificate_pem(*chain)}\n# The key\n{pem}"


KEYSTORES = {
    "PKCS #1 after its certificates": certificates_first,
    "SEC 1": lambda: credentials.pem_keystore("ec", PrivateFormat.TraditionalOpenSSL),
    "PEM from Windows": lambda: as_on_windows(credentials.pem_keystore()),
    "PKCS #12": lambda: credentials.pkcs12_keystore("store-password"),
}


@pytest.mark.parametrize("kind", KEYSTORES)
def test_each_kind_of_keystore_is_read(nodes, kind):
    config = {KEYSTORE: "etc/keystore", "http-server.https.keystore.key": "store-password"}
    assert nodes.start(config, {"keystore": KEYSTORES[kind]()}).whoami(ANN) == "ann"


def test_with_https_there_is_no_plain_port_unless_it_is_named(nodes):
    node = nodes.launch({"http-server.http.port": None})
    await_log(node, "listening on https://")
    sockets = psutil.Process(node.process.pid).net_connections()
    listening = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening == {node.ports.https, node.ports.grpc, node.ports.postgres}


def test_a_proxy_is_believed_if_the_config_says_so(nodes):
    node = nodes.start({"http-server.process-forwarded": True})
    forwarded = {"x-forwarded-proto": "https"}
    assert node.submit(WHOAMI, ANN | forwarded, plain=True).json["nextUri"].startswith("https:")
    assert node.whoami(ANN | forwarded, plain=True) == "ann"
    assert node.whoami(basic("ann", "wrong") | forwarded, plain=True) == 401
    assert node.whoami(ANN, plain=True) == 403


@pytest.mark.parametrize(
    "config", [NO_TLS, {"http-server.authentication.allow-insecure-over-http": True}]
)
def test_passwords_that_come_with_no_tls_are_still_checked(nodes, config):
    node = nodes.start(config)
    assert node.whoami(ANN, plain=True) == "ann"
    assert node.whoami(basic("ann", "wrong"), plain=True) == 401
    assert node.whoami({"x-trino-user": "ann"}, plain=True) == 401


# Tokens


def with_claims_of(other, signed):
    header, _, signature = signed.split(".")
    return f"{header}.{other.split('.')[1]}.{signature}"


BAD_TOKENS = {
    "expired": lambda: token("ann", exp=int(time.time()) - 3600),
    "not valid yet": lambda: token("ann", nbf=int(time.time()) + 3600),
    "expiry as text": lambda: token("ann", exp="1000"),
    "negative expiry": lambda: token("ann", exp=-1),
    "wrong issuer": lambda: token("ann", iss="another"),
    "no issuer": lambda: token("ann", iss=None),
    "wrong audience": lambda: token("ann", aud="another"),
    "no audience": lambda: token("ann", aud=None),
    "empty audience": lambda: token("ann", aud=[]),
    "audience as a number": lambda: token("ann", aud=1),
    "no user": lambda: token(None),
    "empty user": lambda: token(""),
    "another key": lambda: token("ann", signer=key("rsa", "another")),
    "another kind of key": lambda: token("ann", "ec"),
    "changed claims": lambda: with_claims_of(token("ann"), token("bob")),
    "no signature": lambda: token("ann").rsplit(".", 1)[0] + ".",
    "alg none": lambda: credentials.token_by_hand("ann", {"alg": "none"}),
    "HS256 by the public key": lambda: credentials.token_by_hand(
        "ann", {"alg": "HS256"}, credentials.key_file("rsa")
    ),
}


@pytest.mark.parametrize("fault", BAD_TOKENS)
def test_a_bad_token_is_refused(node, fault):
    bad = BAD_TOKENS[fault]()
    assert node.whoami(bearer(bad)) == node.whoami(basic("ann", bad)) == 401


@pytest.mark.parametrize(
    "claims",
    [
        {"exp": None},
        {"exp": 4e9 + 0.5},
        {"aud": ["another", credentials.AUDIENCE]},
        {"algorithm": "RS512"},
        {"algorithm": "PS256"},
    ],
    ids=str,
)
def test_a_good_token_may_vary(node, claims):
    assert node.whoami(bearer(token("ann", **claims))) == "ann"


@pytest.fixture(scope="module")
def many_keys(shared):
    """It takes only tokens, which name their user by an address, and may be for any audience."""
    config = {
        SIGN_IN: "JWT",
        JWT + "key-file": "keys/${KID}.key",
        JWT + "required-audience": None,
        JWT + "principal-field": "email",
        JWT + "user-mapping.pattern": "(.*)@shop",
    }
    files = {f"keys/{kind}.key": credentials.key_file(kind) for kind in credentials.ALGORITHMS}
    return shared.start(config, files | {"outside.key": credentials.key_file("rsa")})


def by_email(kind, kid, email="ann@shop", **options):
    return bearer(token("someone", kind, kid=kid, email=email, **options))


@pytest.mark.parametrize("kind", credentials.ALGORITHMS)
def test_a_key_id_picks_the_file(many_keys, kind):
    for kid in credentials.ALGORITHMS:
        assert many_keys.whoami(by_email(kind, kid)) == ("ann" if kid == kind else 401)
    assert many_keys.whoami(by_email(kind, kind, signer=key(kind, "another"))) == 401


def test_a_key_id_names_no_file_outside_its_folder(many_keys):
    for kid in ("../outside", str(many_keys.folder / "outside"), "unknown", "", None):
        assert many_keys.whoami(by_email("rsa", kid)) == 401


@pytest.mark.parametrize("kind", ["rsa", "hmac"])
def test_a_key_can_be_added_from_windows_and_withdrawn(many_keys, kind):
    file = many_keys.folder / "keys" / "new.key"
    save(file, as_on_windows(credentials.key_file(kind)))
    assert many_keys.whoami(by_email(kind, "new")) == "ann"
    file.unlink()
    assert many_keys.whoami(by_email(kind, "new")) == 401


def test_a_name_that_maps_to_no_user_is_refused_as_is_a_password(many_keys):
    for email in ("ann@shop.other", "ann", "@shop", None):
        assert many_keys.whoami(by_email("rsa", "rsa", email)) == 401
    assert many_keys.whoami(ANN) == 401


@pytest.fixture
def key_server(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = credentials.key_set("rsa", "ec").encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    save(tmp_path / "keys.pem", credentials.pem_keystore())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "keys.pem")
    with HTTPServer((HOST, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://{HOST}:{server.server_port}/keys.json"
        server.shutdown()


def test_a_key_set_is_fetched_from_a_trusted_server(nodes, key_server):
    config = {JWT + "key-file": key_server}
    node = nodes.start(config, environment={"SSL_CERT_FILE": "root.pem"})
    for kind in ("rsa", "ec"):
        assert node.whoami(bearer(token("ann", kind, kid=kind))) == "ann"
    for kind, kid in [("rsa", "ec"), ("rsa", "unknown"), ("rsa", None), ("hmac", "rsa")]:
        assert node.whoami(bearer(token("ann", kind, kid=kid))) == 401

    distrustful = nodes.start(config)
    assert distrustful.whoami(bearer(token("ann", kid="rsa"))) == 401
    await_log(distrustful, "cannot fetch the keys")


# Files


def test_files_are_read_as_users_save_them(nodes):
    passwords = credentials.password_file({"ann@shop": "secret", "bob@shop": "secret"})
    files = {
        "password.db": "# Who may sign in\n\n  " + passwords.replace("\n", " \n\n").rstrip(),
        "groups.txt": "admin:east, ann\n\n# Nobody else\n",
        "rules.json": json.dumps(RULES, indent=2),
        "token.pem": credentials.key_file("hmac") + "\n",
        "password-authenticator.properties": (
            "password-authenticator.name=file\n\n# Usual\nfile.password-file=etc/password.db\n"
        ),
    }
    config = {"http-server.authentication.password.user-mapping.pattern": "(.*)@shop"}
    node = nodes.start(config, {name: as_on_windows(text) for name, text in files.items()})
    ann, bob = basic("ann@shop", "secret"), basic("bob@shop", "secret")
    assert by_trino(node, BasicAuthentication("ann@shop", "secret"), user="ann@shop") == [("ann",)]
    assert node.whoami(bearer(token("bob", "hmac"))) == "bob"
    assert [node.send("GET", "/metrics", who).status for who in (ann, bob)] == [200, 403]


def test_files_are_read_again_and_a_mistake_changes_nothing(nodes):
    node = nodes.start()

    def change(name, text, headers, status):
        assert node.send("GET", "/metrics", headers).status != status
        save(node.folder / name, text)
        node.wait_until(
            lambda: node.send("GET", "/metrics", headers).status == status, f"{name} was read"
        )

    def spoil(name, text, headers, status):
        def is_logged():
            assert node.send("GET", "/metrics", headers).status == status
            return f"{name}: " in node.log.read_text()

        save(node.folder / name, text)
        node.wait_until(is_logged, f"the mistake in {name} was logged")

    bob = basic("bob", "a new one")
    with node.postgres("bob", PASSWORDS["bob"]) as opened:
        change("password.db", credentials.password_file({"bob": "a new one"}), BOB, 401)
        assert opened.execute(WHOAMI).fetchall() == [("bob",)]
    assert (node.whoami(bob), node.whoami(ANN)) == ("bob", 401)
    change("groups.txt", "admin:bob\n", bob, 200)
    spoil("password.db", "bob:not-hashed\n", bob, 200)
    spoil("groups.txt", "admin\n", bob, 200)
    spoil("rules.json", "{", bob, 200)
    change("rules.json", "{}", bob, 403)
    change("token.pem", credentials.key_file("ec"), bearer(token("ann", "ec")), 403)
    assert node.whoami(bearer(token("ann"))) == 401
    assert "not-hashed" not in node.log.read_text()


def key_and_certificates(private, **options):
    chain = credentials.certificate_pem(*credentials.identity()[1])
    return (credentials.private_pem(private, **options) if private else "") + chain


BEYOND = {"node.bind-ip": "0.0.0.0", "node.internal-address": HOST}
WRONG_STORE_KEY = {"http-server.https.keystore.key": "not-shown"}
# The config, the files, and what the error says.
REFUSED_STARTS = {
    "no sign-in beyond loopback": (BEYOND | {SIGN_IN: None}, {}, SIGN_IN),
    "no secret beyond loopback": (BEYOND | {SIGN_IN: "INSECURE", SECRET: None}, {}, SECRET),
    "a worker with no secret": (BEYOND | BARE_WORKER | {SECRET: None}, {}, SECRET),
    "no TLS beyond loopback": (BEYOND | NO_TLS, {}, "http-server.https.enabled"),
    "insecure outright": (BEYOND | NO_TLS | {SIGN_IN: "INSECURE"}, {}, "cannot listen"),
    "secure": (BEYOND, {}, "cannot listen"),
    "sign-in with no secret": ({SECRET: None}, {}, SECRET),
    "an empty secret": ({SECRET: ""}, {}, SECRET),
    "Kerberos": ({SIGN_IN: "KERBEROS"}, {}, "KERBEROS"),
    "insecure and not": ({SIGN_IN: "PASSWORD,INSECURE"}, {}, "INSECURE"),
    "LDAP": (
        {},
        {"password-authenticator.properties": {"password-authenticator.name": "ldap"}},
        "password-authenticator.name",
    ),
    "no authenticator": ({}, {"password-authenticator.properties": None}, "password-authenticator"),
    "no password file": ({}, {"password.db": None}, "password.db"),
    "a plain password": ({}, {"password.db": "\nann:not-shown"}, "password.db: line 2"),
    "cheap bcrypt": ({}, {"password.db": f"ann:{credentials.bcrypt_hash('a', 7)}"}, "cost"),
    "cheap PBKDF2": (
        {},
        {"password.db": f"ann:{credentials.pbkdf2_hash('a', iterations=999)}"},
        "line 1",
    ),
    "a user twice": ({}, {"password.db": credentials.password_file() * 2}, "twice"),
    "a bad group": ({}, {"groups.txt": "admin"}, "groups.txt: line 1"),
    "no token key": ({JWT + "key-file": None}, {}, "key-file"),
    "a short token secret": ({}, {"token.pem": "c2hvcnQ="}, "32 bytes"),
    "a private token key": ({}, {"token.pem": credentials.private_pem(key("ec"))}, "token.pem"),
    "a key set with no TLS": ({JWT + "key-file": f"http://{HOST}:0/keys"}, {}, "https"),
    "no keystore": ({KEYSTORE: None, "internal-communication.https.required": None}, {}, KEYSTORE),
    "TLS between nodes alone": ({"http-server.https.enabled": None}, {}, "https.enabled"),
    "a missing keystore": ({}, {"server.pem": None}, "server.pem"),
    "JKS": ({}, {"server.pem": b"\xfe\xed\xfe\xed\0\0\0\2"}, "JKS"),
    "no key": ({}, {"server.pem": key_and_certificates(None)}, "key"),
    "another's key": ({}, {"server.pem": key_and_certificates(key("ec"))}, "cannot be used"),
    "an encrypted key": (
        {},
        {"server.pem": key_and_certificates(credentials.identity()[0], password="a")},
        "unencrypted",
    ),
    "a wrong store password": (
        WRONG_STORE_KEY,
        {"server.pem": credentials.pkcs12_keystore("right", "ec")},
        "keystore.key",
    ),
}


@pytest.mark.parametrize("case", REFUSED_STARTS)
def test_a_node_with_an_unsafe_or_broken_config_does_not_start(nodes, case):
    config, files, reason = REFUSED_STARTS[case]
    # Its ports are taken, so a node that has no other objection still opens none.
    with socket.create_server((HOST, 0)) as taken:
        node = nodes.launch(config, files, ports=Ports(*[taken.getsockname()[1]] * 4))
        status = node.process.wait(timeout=60)
    said = node.log.read_text().replace(str(node.folder), "")
    assert status not in (0, 101) and reason in said, said
    assert ("cannot listen" in said) == (reason == "cannot listen")
    assert "not-shown" not in said and SHARED_SECRET not in said


# Impersonation


def test_a_user_acts_as_another_only_if_a_rule_allows_it(node):
    east = BasicAuthentication("east", PASSWORDS["east"])
    assert by_trino(node, east, user="bob") == [("bob",)]
    with pytest.raises(TrinoUserError, match="east cannot impersonate user ann"):
        by_trino(node, east, user="ann")
    assert node.whoami(BOB | {"x-presto-user": "ann"}) == DENIED
    assert node.whoami(BOB | {"x-trino-user": "ann", "x-trino-original-user": "ann"}) == DENIED
    assert node.whoami(bearer(token("bob")) | {"x-trino-user": "ann"}) == DENIED
    for path in ("/metrics", "/v1/query", "/v1/catalog"):
        assert node.send("GET", path, BOB | {"x-trino-user": "ann"}).status == 403

    with node.postgres("bob", token("east")) as connection:
        assert connection.execute(WHOAMI).fetchall() == [("bob",)]
    signed_in = {"username": "east", "password": PASSWORDS["east"]}
    user = "adbc.flight.sql.rpc.call_header.x-trino-user"
    assert by_adbc(node, signed_in | {user: "bob"}) == [("bob",)]
    with pytest.raises(dbapi.Error, match="cannot impersonate"):
        by_adbc(node, signed_in | {user: "ann"})


def test_with_no_rules_nobody_acts_as_another(nodes):
    node = nodes.start(files={"access-control.properties": None})
    assert node.whoami(ANN | {"x-trino-user": "bob"}) == DENIED


def test_a_page_of_another_site_cannot_use_a_saved_password(node):
    assert node.submit(WHOAMI, ANN | {"origin": "null"}).status in (400, 401, 403)


# Clusters


def node_ids(coordinator):
    return {name for (name,) in coordinator.run("SELECT node_id FROM system.runtime.nodes", ANN)}


def worker_of(nodes, coordinator, name, config=None):
    own = {"node.id": name, "discovery.uri": coordinator.url}
    files = dict.fromkeys(["access-control.properties", "group-provider.properties"])
    return nodes.launch(BARE_WORKER | own | (config or {}), files)


@pytest.fixture(scope="module")
def far(shared):
    """A coordinator that leaves the work to two workers, which have no certificate."""
    coordinator = shared.launch({"node.id": "c", "node-scheduler.include-coordinator": False})
    coordinator.workers = [worker_of(shared, coordinator, name) for name in ("w1", "w2")]
    for each in (*coordinator.workers, coordinator):
        each.await_health()
    return coordinator


def test_workers_with_only_the_secret_run_a_query_over_tls(far):
    reply = far.submit(JOIN, BOB)
    assert far.finish(reply, BOB) == [(15000,)]
    tasks = f"SELECT node_id FROM system.runtime.tasks WHERE query_id = '{reply.json['id']}'"
    assert {("w1",), ("w2",)} & set(far.run(tasks, BOB))
    listed = far.run("SELECT node_id, http_uri FROM system.runtime.nodes", ANN)
    assert {name: uri.split(":")[0] for name, uri in listed} == dict.fromkeys(
        ["c", "w1", "w2"], "https"
    )


def test_a_worker_with_only_the_secret_shows_strangers_no_metrics(far):
    assert far.workers[0].send("GET", "/metrics", plain=True).status in (401, 403)


def test_a_worker_with_a_wrong_secret_is_kept_out(nodes, far):
    worker = worker_of(nodes, far, "outsider", {SECRET: "not-shown"})
    await_log(worker, SECRET)
    assert worker.send("GET", "/health/ready", plain=True).status == 503
    assert node_ids(far) == {"c", "w1", "w2"}
    assert "not-shown" not in worker.log.read_text() + far.log.read_text()


def test_a_worker_that_requires_tls_calls_no_plain_port(nodes, far):
    plain = {"discovery.uri": f"http://{HOST}:{far.ports.plain}"}
    await_log(worker_of(nodes, far, "careful", plain), "internal-communication.https.required")
    assert node_ids(far) == {"c", "w1", "w2"}


def test_a_worker_with_no_tls_cannot_join_a_cluster_that_requires_it(nodes):
    coordinator = nodes.start({"node.id": "c"})
    worker = worker_of(nodes, coordinator, "plain", NO_TLS)

    def has_tried():
        return "cannot join" in worker.log.read_text() or "plain" in node_ids(coordinator)

    worker.wait_until(has_tried, "it had tried")
    assert node_ids(coordinator) == {"c"}


def start_group(nodes, ports, config=None, folders=(None,) * 3):
    has_tls = config is None
    uris = [
        f"https://{HOST}:{it.https}" if has_tls else f"http://{HOST}:{it.plain}" for it in ports
    ]
    config = {"discovery.uri": ",".join(uris), "catalog.management": "dynamic"} | (config or {})
    group = [
        nodes.launch(config | {"node.id": f"c{number}"}, folder=folder, ports=own)
        for number, (own, folder) in enumerate(zip(ports, folders, strict=True))
    ]
    for each in group:
        each.await_health()
    for each in group:
        each.wait_until(lambda each=each: len(node_ids(each)) == 3, "it heard the others")
    return group


def members(binary, node):
    done = run([binary, "cluster", "status", "--etc", node.folder])
    return sorted(line.split()[1:3] for line in done.stdout.splitlines()[1:])


def await_members(binary, group):
    def is_whole():
        found = members(binary, group[0])
        has_roles = sorted(role for _, role in found) == ["active", "follower", "follower"]
        return has_roles and [uri for uri, _ in found] == sorted(each.url for each in group)

    group[0].wait_until(is_whole, "the status listed a whole group", timeout=30)


def test_coordinators_relay_over_tls_for_the_same_user_alone(binary, nodes):
    owner, second, third = group = start_group(nodes, Ports.free(3))
    await_members(binary, group)
    reply = owner.submit(JOIN, BOB)
    page, query = reply.json["nextUri"], f"/v1/query/{reply.json['id']}"
    for method in ("GET", "DELETE"):
        assert second.send(method, page).status == 401
        assert second.send(method, page, ANN).status == 403
        assert second.send(method, query, EAST).status in (403, 410)
    for who, is_shown in [(BOB, True), (ANN, True), (EAST, False)]:
        assert (reply.json["id"].encode() in third.send("GET", "/v1/query", who).body) == is_shown
        listed = third.run("SELECT query_id FROM system.runtime.queries", who)
        assert ((reply.json["id"],) in listed) == is_shown
    assert second.finish(reply, BOB) == [(15000,)]
    assert third.send("GET", query, BOB).json["session"]["user"] == "bob"

    assert run([binary, "cluster", "status", "--server", owner.url]).returncode != 0


def test_a_lone_coordinator_keeps_its_state_when_tls_is_turned_on(binary, nodes):
    config = {"catalog.management": "dynamic", "node.id": "c"}
    before = nodes.start(config | NO_TLS)
    assert before.run("CREATE CATALOG kept USING tpch", ANN) == []
    before.stop()
    after = nodes.start(config, folder=before.folder, ports=before.ports).await_health("active")
    assert after.run("SELECT count(*) FROM kept.tiny.nation", ANN) == [(25,)]
    after.wait_until(lambda: members(binary, after) == [[after.url, "active"]], "it was listed", 30)


def test_a_group_keeps_its_state_when_tls_is_turned_on(binary, nodes):
    ports = Ports.free(3)
    before = start_group(nodes, ports, NO_TLS)
    assert before[0].run("CREATE CATALOG kept USING tpch", ANN) == []
    for each in before:
        each.kill()
    after = start_group(nodes, ports, folders=[each.folder for each in before])
    await_members(binary, after)
    assert after[1].run("SELECT count(*) FROM kept.tiny.nation", ANN) == [(25,)]


# Other data centres

PROTOCOLS = ["TRIBUTARY", "TRINO"]
REMOTE_TOKEN = token("bob")


@pytest.fixture(scope="module")
def near(shared, far):
    east = {"connection-user": "east", "connection-password": PASSWORDS["east"]}
    links = {
        "password": east,
        "token": {"connection-user": "bob", "dc.accesstoken": REMOTE_TOKEN},
        "deputy": east | {"dc.impersonation.enabled": True},
        "wrong": east | {"connection-password": "not-shown"},
        "nothing": {"connection-user": "east"},
        "distrustful": east | {"dc.ssl.truststore.path": "other.pem"},
        "plain": east | {"connection-url": f"http://{HOST}:{far.ports.plain}"},
    }
    usual = {
        "connector.name": "dc",
        "connection-url": far.url,
        "dc.ssl.truststore.path": "root.pem",
        "dc.http-client-timeout": "1s",
    }
    files = {
        f"catalog/{name}_{protocol.lower()}.properties": usual
        | {"dc.protocol": protocol, "dc.application.name.prefix": f"{name}_{protocol}"}
        | link
        for name, link in links.items()
        for protocol in PROTOCOLS
    }
    patient = {"dc.http-client-timeout": "60s"}
    for name, properties in files.items():
        if any(good in name for good in ("password", "token", "deputy")):
            properties |= patient
    files["catalog/found.properties"] = usual | east | patient
    files["other.pem"] = credentials.certificate_pem(credentials.authority("other"))
    return shared.start(files=files | {"access-control.properties": None})


def nations(catalog):
    return f"SELECT count(name) FROM {catalog}.tpch.tiny.nation"


def error_of(node, sql, headers):
    page = node.submit(sql, headers).json
    while "nextUri" in page:
        page = node.send("GET", page["nextUri"], headers).json
    return page["error"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("link", "user"), [("password", "east"), ("token", "bob"), ("deputy", "bob")]
)
def test_a_data_center_signs_in(near, far, link, user, protocol):
    catalog = f"{link}_{protocol}"
    assert near.run(nations(catalog), BOB) == [(25,)]
    users = f"SELECT DISTINCT \"user\" FROM system.runtime.queries WHERE source = '{catalog}'"
    assert far.run(users, ANN) == [(user,)]


def test_the_protocol_of_a_data_center_is_found_over_tls(near):
    assert near.run(nations("found"), ANN) == [(25,)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_data_center_applies_its_own_rules(near, far, protocol):
    assert far.run("CREATE TABLE IF NOT EXISTS memory.default.pay (a bigint)", ANN) == []
    hidden = f"SELECT * FROM password_{protocol}.memory.default.pay"
    assert near.run(hidden, ANN) in (DENIED, "CATALOG_NOT_FOUND", "TABLE_NOT_FOUND")
    # What was cached for `bob` must not serve `ann`, whom `east` may not act as.
    assert near.run(nations(f"deputy_{protocol}"), BOB) == [(25,)]
    assert "cannot impersonate" in error_of(near, nations(f"deputy_{protocol}"), ANN)["message"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ("wrong", "Invalid credentials"),
        ("nothing", "needs a password"),
        ("distrustful", "certificate"),
        ("plain", "TLS"),
    ],
)
def test_a_data_center_that_cannot_sign_in_says_why(near, link, reason, protocol):
    error = error_of(near, nations(f"{link}_{protocol}"), BOB)
    assert reason in error["message"]
    for secret in ("not-shown", PASSWORDS["east"], REMOTE_TOKEN):
        assert secret not in json.dumps(error) + near.log.read_text()


# The audit log


def audited(node, **fields):
    """Waits for a line with these fields, and gives the last."""

    def found():
        return [line for line in node.audit() if fields.items() <= line.items()]

    node.wait_until(found, f"{fields} was audited", timeout=20)
    return found()[-1]


def test_a_query_is_audited(node):
    sql = "CREATE TABLE memory.default.audited AS\nSELECT name FROM nation"
    session = {"x-trino-catalog": "tpch", "x-trino-schema": "tiny", "x-trino-source": "a test"}
    reply = node.submit(sql, ANN | session)
    assert node.finish(reply, ANN) == [(25,)]
    line = audited(node, queryId=reply.json["id"])
    assert line.pop("time") and line.pop("elapsedMillis") >= 0
    assert "tpch.tiny.nation" in line.pop("tables")
    assert line == {
        "format": 1,
        "event": "query",
        "queryId": reply.json["id"],
        "user": "ann",
        "principal": "ann",
        "address": HOST,
        "source": "a test",
        "catalog": "tpch",
        "schema": "tiny",
        "query": sql,
        "written": "memory.default.audited",
        "error": None,
        "reason": None,
    }
    assert stat.S_IMODE((node.folder / "var" / "audit.log").stat().st_mode) == 0o600


def test_denials_and_changes_are_audited(node):
    sql = "SELECT * FROM memory.default.not_for_bob"
    assert node.run(sql, EAST | {"x-trino-user": "bob"}) == DENIED
    line = audited(node, query=sql, user="bob", principal="east", error=DENIED)
    assert "Access Denied" in line["reason"]

    assert node.send("GET", "/metrics", basic("sha1", "a password")).status == 403
    audited(node, event="access-denied", user="sha1", principal="sha1", address=HOST)

    query_id = node.submit(WHOAMI, BOB).json["id"]
    assert node.send("DELETE", f"/v1/query/{query_id}", ANN).status == 204
    audited(node, event="query-killed", user="ann", what=query_id)

    assert node.run("CREATE CATALOG brief USING tpch", ANN) == []
    assert node.send("DELETE", "/v1/catalog/brief", ANN).status == 204
    audited(node, event="catalog-change", user="ann", what="remove brief")


def test_a_failed_sign_in_is_audited_on_each_protocol(node):
    odd = 'by "http"\n{}'
    assert node.whoami(basic(odd, "wrong")) == 401
    with pytest.raises(psycopg.OperationalError):
        node.postgres("by postgres", "wrong")
    with pytest.raises(dbapi.Error):
        by_adbc(node, {"username": "by flight", "password": "wrong"})
    for user in (odd, "by postgres", "by flight"):
        audited(node, event="sign-in-failed", user=user, address=HOST, reason="Invalid credentials")


def test_the_audit_log_is_rotated_by_renaming(node):
    log = node.folder / "var" / "audit.log"
    node.whoami(basic("before", "wrong"))
    audited(node, user="before")
    log.rename(log.with_suffix(".1"))
    node.whoami(basic("after", "wrong"))
    node.wait_until(log.exists, "a new log was begun")
    audited(node, user="after")
    assert "before" not in {line["user"] for line in node.audit()}
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_no_secret_reaches_a_log_or_an_error(nodes):
    node = nodes.start({"catalog.management": "dynamic"}, environment={"TRIBUTARY_LOG": "debug"})
    good, expired, wrong = token("ann"), token("ann", exp=1000), basic("ann", "not-shown")
    said = [node.submit(WHOAMI, who).body.decode() for who in (wrong, bearer(expired))]
    said.append(node.submit(WHOAMI, ANN, plain=True).body.decode())
    assert node.whoami(bearer(good)) == "ann"
    assert by_adbc(node, {"username": "ann", "password": PASSWORDS["ann"]}) == [("ann",)]
    node.postgres("ann", PASSWORDS["ann"]).close()
    with pytest.raises(psycopg.OperationalError) as refusal:
        node.postgres("ann", "not-shown")
    said.append(str(refusal.value))

    properties = (
        f"\"connection-url\" = '{node.url}', \"connection-user\" = 'east', "
        "\"connection-password\" = 'not-shown', \"dc.accesstoken\" = 'not-shown'"
    )
    create = f"CREATE CATALOG linked USING dc WITH ({properties})"
    for sql, who, outcome in [
        (create, BOB, DENIED),
        (create + " oops", ANN, "SYNTAX_ERROR"),
        (create, ANN, []),
    ]:
        reply = node.submit(sql, who)
        assert node.finish(reply, who) == outcome
        audited(node, queryId=reply.json["id"])
    said.append(str(node.run("SELECT * FROM system.runtime.queries", ANN)))
    said += [node.send("GET", path, ANN).body.decode() for path in ("/v1/query", "/metrics")]
    said += [node.log.read_text(), (node.folder / "var" / "audit.log").read_text()]

    encoded = [*ANN.values(), *wrong.values(), *credentials.as_node().values()]
    secrets = ["not-shown", PASSWORDS["ann"], SHARED_SECRET, good, expired]
    secrets += [each.split()[-1].rstrip("=") for each in encoded]
    lines = "\n".join(said).splitlines()
    assert [line for line in lines if any(secret in line for secret in secrets)] == []
