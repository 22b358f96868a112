//! The first messages of a connection: who asks, for which catalog, or which query to cancel.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey,
};
use rustls::ServerConfig;
use tributary_security::{Credentials, Refusal};
use tributary_spi::{Action, Catalogs, Error, ErrorCode, Identity, Session};

use super::backend::Backends;
use super::failure::{Failure, Result};
use super::request::text;
use super::settings::Settings;
use super::wire::Wire;
use crate::Coordinator;

const VERSION_3_0: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;

/// `None` if the client came only to cancel a query.
pub async fn greet(
    coordinator: &Coordinator,
    backends: &Backends,
    tls: Option<Arc<ServerConfig>>,
    wire: &mut Wire,
) -> Result<Option<Settings>> {
    let (version, mut body) = settle_encryption(wire, tls.as_ref()).await?;
    // Older clients send this in the clear, whatever their connection uses.
    if version == CANCEL_REQUEST {
        backends.cancel(body.try_get_i32()?, body.try_get_i32()?);
        return Ok(None);
    }
    if tls.is_some() && !wire.link.is_encrypted {
        return Err(Failure::new(
            "28000",
            "This server needs TLS: set sslmode=verify-full",
        ));
    }
    if version >> 16 != 3 {
        return Err(Failure::not_supported(format!(
            "Version {}.{} of the protocol is not supported; the server speaks 3.0",
            version >> 16,
            version & 0xffff
        )));
    }
    let (mut parameters, mut extensions) = (Vec::new(), Vec::new());
    loop {
        let name = text(&mut body)?;
        if name.is_empty() {
            break;
        }
        let value = text(&mut body)?;
        if name.starts_with("_pq_.") {
            extensions.push(name);
        } else {
            parameters.push((name, value));
        }
    }
    if version != VERSION_3_0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(
            VERSION_3_0 as i32,
            extensions,
        ))?;
    }
    let user = given(&parameters, "user");
    let user = user.ok_or_else(|| Failure::new("28000", "The start-up names no user"))?;
    let session = sign_in(coordinator, wire, user).await?;
    let settings = settings(
        &*coordinator.catalogs.pin_latest().await,
        session,
        coordinator.entrance.sessions.forced_zone.clone(),
        &parameters,
    )?;
    let process_id = backends.register(&wire.backend)?;
    let secret = SecretKey::I32(wire.backend.secret);
    wire.send(Authentication::Ok)?;
    wire.send(BackendKeyData::new(process_id, secret))?;
    Ok(Some(settings))
}

/// The first message that does not ask for encryption, after its version.
async fn settle_encryption(
    wire: &mut Wire,
    tls: Option<&Arc<ServerConfig>>,
) -> Result<(u32, Bytes)> {
    loop {
        let mut body = wire.receive_startup().await?;
        match (body.try_get_u32()?, tls.filter(|_| !wire.link.is_encrypted)) {
            (SSL_REQUEST, Some(tls)) => wire.encrypt(Arc::clone(tls)).await?,
            (SSL_REQUEST | GSS_REQUEST, _) => wire.output.put_u8(b'N'),
            (version, _) => return Ok((version, body)),
        }
        wire.flush().await?;
    }
}

/// The password comes as it is, since SCRAM cannot be checked against a bcrypt hash or a token.
async fn sign_in(coordinator: &Coordinator, wire: &mut Wire, user: &str) -> Result<Session> {
    let refused = |refusal: Refusal| match refusal {
        Refusal::Missing | Refusal::Wrong(_) => Failure::new("28P01", refusal.reason()),
        Refusal::Unencrypted => Failure::new("28000", refusal.reason()),
        Refusal::Busy => Failure::new("53300", refusal.reason()),
    };
    let (entrance, mut credentials) = (&coordinator.entrance, None);
    if entrance.asks(wire.link).map_err(refused)? {
        wire.send(Authentication::CleartextPassword)?;
        wire.flush().await?;
        credentials = Some(Credentials::Password {
            user: user.to_owned(),
            password: text(&mut wire.receive_password().await?)?,
        });
    }
    let caller = entrance.admit(wire.link, credentials.as_ref()).await;
    Ok(caller.map_err(refused)?.vouch_for(Session {
        identity: Identity::named(user),
        ..Session::default()
    })?)
}

fn given<'a>(parameters: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    let mut set = parameters.iter().filter(|(_, value)| !value.is_empty());
    set.find(|(name, _)| name == wanted)
        .map(|(_, value)| value.as_str())
}

fn settings(
    catalogs: &Catalogs,
    session: Session,
    forced_zone: Option<String>,
    parameters: &[(String, String)],
) -> Result<Settings> {
    let who = &session.identity;
    let database = given(parameters, "database")
        .unwrap_or(&who.user)
        .to_lowercase();
    let is_catalog = |name: &str| catalogs.names().any(|known| known == name);
    let is_nested = |name: &str| !is_catalog(name) && catalogs.get(name).is_some();
    let (catalog, schema) = match (database.split_once('.'), database.rsplit_once('.')) {
        _ if is_catalog(&database) => (database.as_str(), None),
        (_, Some((catalog, schema))) if is_nested(catalog) => (catalog, Some(schema.to_owned())),
        (Some((catalog, schema)), _) if !is_nested(&database) => (catalog, Some(schema.to_owned())),
        _ => (database.as_str(), None),
    };
    // Drivers send the user's name when they are given no database.
    let is_unnamed = database == who.user.to_lowercase() && !is_catalog(catalog);
    let (catalog, schema) = match session.catalog.as_deref() {
        Some(default) if is_unnamed => (default, session.schema.clone()),
        _ => (catalog, schema),
    };
    if !is_catalog(catalog) && !is_nested(catalog) {
        let message = format!("Catalog '{catalog}' does not exist; the database name picks one");
        let error = Error::new(ErrorCode::CatalogNotFound, message);
        return Err(error.suggest(catalog, catalogs.visible_names(who)).into());
    }
    catalogs
        .rights()
        .require(who, Action::SeeCatalog(catalog))?;
    let catalog = Some(catalog.to_owned());
    let session = Session {
        catalog,
        schema,
        ..session
    };
    let mut settings = Settings::new(session, forced_zone);
    for (name, value) in parameters {
        match name.as_str() {
            "user" | "database" => {}
            "options" => set_options(&mut settings, value)?,
            _ => settings.set(name, value)?,
        }
    }
    Ok(settings)
}

/// Reads `-c name=value` and `--name=value`, in which a backslash escapes a space.
fn set_options(settings: &mut Settings, options: &str) -> Result<()> {
    for option in options.replace("\\ ", "\0").split_whitespace() {
        let setting = option.strip_prefix("-c").or(option.strip_prefix("--"));
        if setting == Some("") {
            continue;
        }
        let (name, value) = setting.unwrap_or(option).split_once('=').ok_or_else(|| {
            Failure::new("42601", format!("The option '{option}' is not name=value"))
        })?;
        settings.set(&name.replace('-', "_"), &value.replace('\0', " "))?;
    }
    Ok(())
}
