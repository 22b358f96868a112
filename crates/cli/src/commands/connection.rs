//! How `sql` and `check` reach an engine: on a server, or in this process.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tributary_client::{Client, HttpTransport};
use url::Url;

use super::failure::Failure;
use crate::node::{Node, Setup};

const PASSWORD_VARIABLE: &str = "TRINO_PASSWORD";
const TOKEN_VARIABLE: &str = "TRINO_ACCESS_TOKEN";

#[derive(clap::Args)]
pub struct Connection {
    /// A coordinator, such as http://127.0.0.1:8080
    #[arg(long, value_name = "URL", conflicts_with = "etc")]
    pub server: Option<String>,
    /// Run in this process, with the config and catalogs of this folder
    #[arg(long, value_name = "DIR")]
    pub etc: Option<PathBuf>,
    /// The user to run as [default: $USER, or the one that a token names]
    #[arg(long)]
    user: Option<String>,
    /// Sign in with the password in $TRINO_PASSWORD, or else ask for it
    #[arg(long, requires = "server")]
    password: bool,
    /// Sign in with this JWT [default: $TRINO_ACCESS_TOKEN, which other users cannot see]
    #[arg(
        long,
        value_name = "TOKEN",
        requires = "server",
        conflicts_with = "password"
    )]
    access_token: Option<String>,
    /// Trust the certificates in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", requires = "server")]
    truststore_path: Option<PathBuf>,
    /// The catalog of names that state none
    #[arg(long)]
    catalog: Option<String>,
    /// The schema of names that state none
    #[arg(long, requires = "catalog")]
    schema: Option<String>,
}

impl Connection {
    /// `adjust` changes the setup of an engine in this process.
    pub fn with_client(
        &self,
        adjust: impl FnOnce(&mut Setup),
        work: impl FnOnce(Client) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if let Some(address) = &self.server {
            return work(self.connect(&server_url(address)?)?);
        }
        let mut setup = self
            .etc
            .as_deref()
            .map_or_else(Setup::sample, Setup::load)?;
        adjust(&mut setup);
        let node = Node::embedded(setup)?;
        let outcome = work(self.in_session(node.client()));
        node.shutdown();
        outcome
    }

    fn connect(&self, url: &Url) -> Result<Client, Failure> {
        let trusting = |path| tributary_security::tls::trusting(Some(path));
        let tls = self.truststore_path.as_deref().map(trusting).transpose()?;
        let mut client = self.in_session(Client::new(HttpTransport::new(url, tls)?, url));
        let is_private = url.scheme() == "https" || tributary_client::is_loopback(url);
        let token = self
            .access_token
            .clone()
            .or_else(|| variable(TOKEN_VARIABLE).filter(|_| is_private));
        if !is_private && (self.password || token.is_some()) {
            let problem =
                "A password or a token is sent only to an https:// address, or to this machine";
            return Err(Failure::Usage(problem.to_owned()));
        }
        let session = &mut client.session;
        if self.password {
            let pair = format!("{}:{}", session.user, password()?);
            session.authorization = Some(format!("Basic {}", STANDARD.encode(pair)));
        } else if let Some(token) = token {
            session.authorization = Some(format!("Bearer {}", token.trim()));
            session.user = self.user.clone().unwrap_or_default();
        }
        Ok(client)
    }

    fn in_session(&self, mut client: Client) -> Client {
        let session = &mut client.session;
        if let Some(user) = self.user.clone().or_else(|| variable("USER")) {
            session.user = user;
        }
        (session.catalog, session.schema) = (self.catalog.clone(), self.schema.clone());
        client
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn password() -> Result<String, Failure> {
    match variable(PASSWORD_VARIABLE) {
        Some(password) => Ok(password),
        None if stdin().is_terminal() => Ok(rpassword::prompt_password("Password: ")?),
        None => Err(Failure::Usage(format!(
            "--password needs a terminal to ask on, or ${PASSWORD_VARIABLE}"
        ))),
    }
}

/// Not left to clap, whose message would repeat a password that the address holds.
pub(super) fn server_url(address: &str) -> Result<Url, Failure> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    Url::parse(&format!("{scheme}{address}"))
        .ok()
        .filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        })
        .filter(|url| url.query().is_none() && url.fragment().is_none())
        .ok_or_else(|| {
            Failure::Usage(
                "--server takes an address such as http://127.0.0.1:8080, with no user or password"
                    .to_owned(),
            )
        })
}
