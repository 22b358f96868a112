//! Opens a node's ports.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::ServerConfig;
use tokio::net::TcpListener;
use tributary_config::NodeConfig;
use tributary_security::tls::Certificates;
use tributary_spi::{Error, Result};
use url::Url;

pub(super) struct Port {
    pub listener: TcpListener,
    pub url: Url,
    pub tls: Option<Arc<ServerConfig>>,
}

pub(super) struct Ports<'a> {
    pub config: &'a NodeConfig,
    pub certificates: Option<Certificates>,
}

impl Ports<'_> {
    /// One or two. Other nodes use the first.
    pub async fn http(&self) -> Result<Vec<Port>> {
        let (security, mut ports) = (&self.config.security, Vec::new());
        if let Some(port) = security.https_port {
            let tls = self.tls(&["h2", "http/1.1"])?;
            ports.push(self.listen("http-server.https.port", port, tls).await?);
        }
        if security.serves_plain_http {
            ports.push((self.listen("http-server.http.port", self.config.http_port, None)).await?);
        }
        Ok(ports)
    }

    pub async fn grpc(&self) -> Result<Port> {
        (self.listen("grpc.port", self.config.grpc_port, self.tls(&["h2"])?)).await
    }

    pub async fn postgres(&self, port: u16) -> Result<Port> {
        self.listen("postgres.port", port, self.tls(&["postgresql"])?)
            .await
    }

    fn tls(&self, protocols: &[&str]) -> Result<Option<Arc<ServerConfig>>> {
        self.certificates
            .as_ref()
            .map(|it| it.server(protocols))
            .transpose()
    }

    async fn listen(&self, key: &str, port: u16, tls: Option<Arc<ServerConfig>>) -> Result<Port> {
        let address = SocketAddr::new(self.config.bind_ip, port);
        let refused = |error| {
            Error::configuration(format!(
                "config.properties: '{key}': cannot listen on {address}: {error}"
            ))
        };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let url = Url::parse(&format!(
            "{}://{}:{}",
            if tls.is_some() { "https" } else { "http" },
            self.config.internal_address,
            listener.local_addr().map_err(refused)?.port()
        ));
        let url = url.map_err(|error| {
            Error::configuration(format!("'node.internal-address' is not a host: {error}"))
        })?;
        Ok(Port { listener, url, tls })
    }
}
