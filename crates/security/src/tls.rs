//! Certificates: the administrator's, which clients see, and the cluster's own, which nodes see.
//!
//! The cluster's key is derived from the shared secret, so nodes need no files to trust each other,
//! and a server that lacks the secret is told nothing. A node asks for that certificate by ALPN.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use ring::pbkdf2;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use tributary_config::Keystore;
use tributary_spi::{Error, Result};

const NODE_PROTOCOL: &[u8] = b"tributary-node";
const NODE_NAME: &str = "node.tributary.invalid";
/// Anyone can learn the public key, and try secrets against it.
const DERIVATION_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// What comes before the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const ED25519_PKCS8: [u8; 16] = [
    0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20,
];
const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

#[expect(deprecated, reason = "our HTTP and MySQL clients use ring too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// What the nodes of one cluster prove themselves with.
#[derive(Clone)]
pub struct ClusterKey(Arc<CertifiedKey>);

impl ClusterKey {
    pub fn derive(shared_secret: &str) -> Result<Self> {
        let mut seed = [0; 32];
        let (salt, secret) = (NODE_NAME.as_bytes(), shared_secret.as_bytes());
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            DERIVATION_ROUNDS,
            salt,
            secret,
            &mut seed,
        );
        let key = PrivatePkcs8KeyDer::from([&ED25519_PKCS8[..], &seed].concat());
        let certificate = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)
            .and_then(|pair| rcgen::CertificateParams::new([NODE_NAME.into()])?.self_signed(&pair))
            .map_err(Error::internal)?;
        let certified = CertifiedKey::from_der(vec![certificate.into()], key.into(), &provider());
        Ok(Self(Arc::new(certified.map_err(Error::internal)?)))
    }

    /// For calling other nodes in `protocol`, by whatever address.
    pub fn client(&self, protocol: &str) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.cert.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        let verifier = AnyNode(verifier.build().map_err(Error::internal)?);
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![protocol.into(), NODE_PROTOCOL.to_vec()];
        Ok(config)
    }
}

/// Checks a certificate in the usual way, but for the name that all nodes have.
#[derive(Debug)]
struct AnyNode(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyNode {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let name = ServerName::try_from(NODE_NAME);
        let name = name.map_err(|error| rustls::Error::General(error.to_string()))?;
        (self
            .0
            .verify_server_cert(certificate, chain, &name, ocsp, now))
        .map_err(|_| {
            let problem = "it is no node with this internal-communication.shared-secret";
            rustls::Error::General(problem.to_owned())
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.0).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.0).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

/// What a node's ports show.
#[derive(Debug, Clone)]
pub struct Certificates {
    for_clients: Arc<CertifiedKey>,
    for_nodes: Arc<CertifiedKey>,
}

impl Certificates {
    pub fn load(keystore: Option<&Keystore>, ClusterKey(for_nodes): ClusterKey) -> Result<Self> {
        let own = keystore.map(|keystore| {
            read_keystore(keystore).map_err(|problem| in_file(&keystore.path, problem))
        });
        Ok(Self {
            for_clients: own.transpose()?.map_or(Arc::clone(&for_nodes), Arc::new),
            for_nodes,
        })
    }

    pub fn server(&self, protocols: &[&str]) -> Result<Arc<ServerConfig>> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = protocols.iter().map(|&it| it.into()).collect();
        Ok(Arc::new(config))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_node = hello
            .alpn()
            .into_iter()
            .flatten()
            .any(|it| it == NODE_PROTOCOL);
        Some(Arc::clone(match is_node {
            true => &self.for_nodes,
            false => &self.for_clients,
        }))
    }
}

/// For a client that trusts the certificates of this PEM file alone, or else the system's.
pub fn trusting(truststore: Option<&Path>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = truststore {
        let bytes = read(path).map_err(|error| in_file(path, error))?;
        let certificates = CertificateDer::pem_slice_iter(&bytes).flatten();
        if let (0, _) = roots.add_parsable_certificates(certificates) {
            return Err(in_file(path, "it holds no certificate in PEM"));
        }
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::internal)?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// A byte order mark would hide the first block of a PEM file.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let bytes = std::fs::read(path)?;
    Ok(bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .to_vec())
}

fn in_file(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::configuration(format!("{}: {problem}", path.display()))
}

fn read_keystore(Keystore { path, password }: &Keystore) -> Result<CertifiedKey, String> {
    let bytes = read(path).map_err(|error| error.to_string())?;
    if bytes.starts_with(&JKS_MAGIC) {
        let advice = "convert it with keytool -importkeystore -deststoretype pkcs12";
        return Err(format!("JKS is not read; {advice}"));
    }
    let chain = Vec::from_iter(CertificateDer::pem_slice_iter(&bytes).flatten());
    let (chain, key) = match PrivateKeyDer::from_pem_slice(&bytes) {
        Ok(_) if chain.is_empty() => return Err("it holds a key and no certificate".to_owned()),
        Ok(key) => (chain, key),
        Err(_) if !chain.is_empty() => {
            return Err("it must also hold the certificate's key, unencrypted".to_owned());
        }
        Err(_) => {
            let store = p12_keystore::KeyStore::from_pkcs12(&bytes, password).map_err(|_| {
                "it is neither PEM, nor PKCS #12 with http-server.https.keystore.key as its password"
            })?;
            let (_, entry) = store.private_key_chain().ok_or("it holds no key")?;
            let chain = entry.chain().iter().map(|it| it.as_der().to_vec().into());
            let key = PrivatePkcs8KeyDer::from(entry.key().to_vec());
            (chain.collect(), key.into())
        }
    };
    CertifiedKey::from_der(chain, key, &provider())
        .map_err(|error| format!("its key and its first certificate cannot be used: {error}"))
}
