//! The certificate and the tokens of one cluster. They are made for it, and nothing else trusts them.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::PrivateKeyDer,
};
use serde_json::{Value, json};

#[expect(deprecated, reason = "post-quantum key exchange is of no use on loopback, and needs a larger C library")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    provider().secure_random.fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub fn token() -> String {
    format!("{:032x}", u128::from_le_bytes(random()))
}

/// Every server of the cluster has the same certificate, for 127.0.0.1, and every client trusts only that one.
pub struct Credentials {
    pub certificate: String,
    pub key: String,
    /// The only token that the API server takes. Components have tokens for the proxy instead.
    pub admin_token: String,
    pub server: Arc<ServerConfig>,
    pub client: ClientConfig,
}

impl Credentials {
    pub fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let provider = Arc::new(provider());
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone())?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![made.cert.der().clone()],
                PrivateKeyDer::try_from(made.signing_key.serialize_der())?,
            )?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        Ok(Self { certificate, key, admin_token: token(), server: Arc::new(server), client })
    }

    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.certificate)
    }

    pub fn kubeconfig(&self, server: &str, token: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "reconsim",
            "clusters": [{"name": "reconsim", "cluster": {"server": server, "certificate-authority-data": self.ca_bundle()}}],
            "users": [{"name": "reconsim", "user": {"token": token}}],
            "contexts": [{"name": "reconsim", "context": {"cluster": "reconsim", "user": "reconsim"}}],
        })
    }
}
