//! Encryption of the connections to a database, and how far its certificate is checked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tributary_spi::Result;

use crate::source_error;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    #[default]
    Disabled,
    /// If the server can. Its certificate is not checked, here or in the next.
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

/// The files are in PEM, and are read for each connection, so they can be renewed.
#[derive(Debug, Clone, Default)]
pub struct Tls {
    pub mode: TlsMode,
    /// With none, the system's are trusted.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

fn unreadable(file: &Path, problem: impl std::fmt::Display) -> tributary_spi::Error {
    source_error(format!(
        "{} cannot be used for TLS: {problem}",
        file.display()
    ))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all.map_err(|error| unreadable(file, error))? {
        all if all.is_empty() => Err(unreadable(file, "it holds no certificate in PEM")),
        all => Ok(all),
    }
}

impl Tls {
    pub fn trusted(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.roots {
            _ if self.mode < TlsMode::VerifyCa => Ok(Vec::new()),
            Some(file) => certificates(file),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }

    /// The files of the client's certificate and key.
    pub fn identity(&self) -> Option<(&Path, &Path)> {
        let files = self.certificate.as_deref().zip(self.key.as_deref());
        files.filter(|_| self.mode >= TlsMode::Required)
    }

    pub fn client_config(&self) -> Result<ClientConfig> {
        #[expect(deprecated, reason = "our HTTP and MySQL clients use ring too")]
        let provider = Arc::new(ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(source_error)?;
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted()?);
        let builder = match self.mode {
            TlsMode::VerifyIdentity => builder.with_root_certificates(roots),
            mode => {
                let roots = (mode == TlsMode::VerifyCa).then_some(roots);
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
            }
        };
        let Some((certificate, key)) = self.identity() else {
            return Ok(builder.with_no_client_auth());
        };
        let bytes = std::fs::read(key).map_err(|error| unreadable(key, error))?;
        // The parsers' own messages could hold a part of the key.
        let parsed =
            PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
        let key = parsed.map_err(|_| unreadable(key, "it holds no private key in PEM or DER"))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, key)
            .map_err(source_error)
    }
}

/// Takes a certificate for any name and, without `roots`, from any issuer.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &own,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
