"""Certificates, password files and tokens, made afresh for each run."""

import base64
import hashlib
import hmac
import json
import os
import ssl
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

import bcrypt
import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    pkcs12,
)

from bench.process import HOST

SHARED_SECRET = "the-shared-secret-of-the-nodes"
PASSWORDS = {"ann": "ann's: pass word", "bob": "bob-password", "east": "east-password"}
ISSUER, AUDIENCE = "the-issuer", "tributary"
ALGORITHMS = {"rsa": "RS256", "ec": "ES256", "ed25519": "EdDSA", "hmac": "HS256"}


@cache
def key(kind, name="usual"):
    """The same private key for the same arguments."""
    return {
        "rsa": lambda: rsa.generate_private_key(65537, 2048),
        "ec": lambda: ec.generate_private_key(ec.SECP256R1()),
        "ed25519": ed25519.Ed25519PrivateKey.generate,
        "hmac": lambda: os.urandom(64),
    }[kind]()


def private_pem(private, form=PrivateFormat.PKCS8, password=None):
    encryption = BestAvailableEncryption(password.encode()) if password else NoEncryption()
    return private.private_bytes(Encoding.PEM, form, encryption).decode()


def certificate_pem(*certificates):
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)


def _certify(name, private, signer, signer_key, is_authority):
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(signer.subject if signer else subject)
        .public_key(private.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    )
    if not is_authority:
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))])
        builder = builder.add_extension(names, critical=False)
    return builder.sign(signer_key, hashes.SHA256())


@cache
def authority(name="root"):
    return _certify(name, key("ec", name), None, key("ec", name), is_authority=True)


@cache
def identity(kind="ec"):
    """A server's key and chain. Clients know only the root, so they need all of the chain."""
    middle_key, private = key("ec", "middle"), key(kind, "server")
    middle = _certify("middle", middle_key, authority(), key("ec", "root"), is_authority=True)
    return private, [_certify("server", private, middle, middle_key, is_authority=False), middle]


def pem_keystore(kind="ec", form=PrivateFormat.PKCS8):
    private, chain = identity(kind)
    return private_pem(private, form) + certificate_pem(*chain)


def pkcs12_keystore(password, kind="rsa"):
    private, (own, *rest) = identity(kind)
    encryption = BestAvailableEncryption(password.encode())
    return pkcs12.serialize_key_and_certificates(b"server", private, own, rest, encryption)


@cache
def trusting():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=certificate_pem(authority()))
    return context


def bcrypt_hash(password, cost=8):
    """As `htpasswd -B` writes it."""
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(cost)).decode().replace("$2b$", "$2y$")


def pbkdf2_hash(password, digest="sha256", iterations=1000):
    salt = os.urandom(16)
    derived = hashlib.pbkdf2_hmac(digest, password.encode(), salt, iterations)
    return f"{iterations}:{salt.hex()}:{derived.hex()}"


def password_file(passwords=PASSWORDS):
    return "".join(f"{user}:{pbkdf2_hash(password)}\n" for user, password in passwords.items())


def key_file(kind):
    """What a server needs to check the tokens of `key(kind)`."""
    if kind == "hmac":
        return base64.encodebytes(key(kind)).decode()
    public = key(kind).public_key()
    return public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def key_set(*kinds):
    """Each key's id is its kind."""
    keys = [
        jwt.get_algorithm_by_name(ALGORITHMS[kind]).to_jwk(key(kind).public_key(), as_dict=True)
        | {"kid": kind}
        for kind in kinds
    ]
    return json.dumps({"keys": keys})


def _claims(user, changes):
    usual = {"sub": user, "iss": ISSUER, "aud": AUDIENCE, "exp": int(time.time()) + 86400}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def token(user, kind="rsa", signer=None, kid=None, algorithm=None, **claims):
    """A claim of None is left out."""
    headers = None if kid is None else {"kid": kid}
    return jwt.encode(
        _claims(user, claims), signer or key(kind), algorithm or ALGORITHMS[kind], headers
    )


def token_by_hand(user, header, secret=None):
    """For tokens that PyJWT refuses to make. With a secret, it is signed by HMAC."""

    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    signed = ".".join(part(json.dumps(each).encode()) for each in (header, _claims(user, {})))
    signature = hmac.digest(secret.encode(), signed.encode(), "sha256") if secret else b""
    return f"{signed}.{part(signature)}"


def basic(user, password=None):
    pair = f"{user}:{PASSWORDS[user] if password is None else password}"
    return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def bearer(text):
    return {"authorization": f"Bearer {text}"}


def as_node(secret=SHARED_SECRET):
    digest = hashlib.sha256(secret.encode()).digest()
    return {"x-tributary-token": base64.b64encode(digest).decode().rstrip("=")}
