//! `tributary cluster`: an operator's commands for the group of coordinators.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::{Builder, Handle};
use tributary_config::NodeConfig;
use tributary_exec::Peers;
use tributary_spi::Error;
use tributary_state::Admin;

use super::connection::server_url;
use super::failure::Failure;
use super::terminal::{harmless, note};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config folder of any node, for its discovery.uri and shared secret
    #[arg(long, value_name = "DIR", global = true)]
    etc: Option<PathBuf>,
    /// A coordinator to ask, instead of those in discovery.uri
    #[arg(long, value_name = "URL", global = true)]
    server: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the coordinators. The exit status is 1 if none is active
    Status,
    /// Give a vote to the running coordinator at this HTTP address
    Add { url: String },
    /// Take the coordinator with this node.id out of the group
    Remove { node_id: String },
    /// Add one coordinator and remove another, in one step
    Replace { node_id: String, url: String },
    /// Write the stored state, with any passwords of its catalogs, to a file
    Backup { file: PathBuf },
    /// Replace the stored state by that of a backup
    Restore { file: PathBuf },
}

impl From<tributary_state::Error> for Failure {
    fn from(error: tributary_state::Error) -> Self {
        Self::Run(error.to_string())
    }
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let admin = connect(&arguments).await?;
        let done = match arguments.action {
            Action::Status => return status(&admin).await,
            Action::Add { url } => {
                let name = admin.add(&server_url(&url)?, None).await?;
                format!("'{name}' is in the group")
            }
            Action::Remove { node_id } => {
                admin.remove(node_id.clone()).await?;
                format!("'{node_id}' is no longer in the group")
            }
            Action::Replace { node_id, url } => {
                let name = admin.add(&server_url(&url)?, Some(node_id.clone())).await?;
                format!("'{name}' has replaced '{node_id}'")
            }
            Action::Backup { file } => backup(&admin, &file).await?,
            Action::Restore { file } => {
                let backup = std::fs::read(&file).map_err(|error| {
                    Failure::Usage(format!("Cannot read {}: {error}", file.display()))
                })?;
                let restored = admin.restore(&backup, &file, &tributary_coordinator::RUNNING_STATE);
                format!("Restored {} records", restored.await?)
            }
        };
        note(&done);
        Ok(())
    })
}

async fn connect(arguments: &Arguments) -> Result<Admin, Failure> {
    let config = match &arguments.etc {
        Some(dir) if dir.is_dir() => Some(NodeConfig::load(dir).map_err(Error::configuration)?),
        Some(dir) => return Err(Failure::Usage(format!("{} is no folder", dir.display()))),
        None => None,
    };
    let listed = match (&arguments.server, &config) {
        (Some(address), _) => vec![server_url(address)?],
        // Such a coordinator is a group of its own, whatever its discovery.uri says.
        (None, Some(own))
            if own.coordinator && own.discovery.len() < 2 && own.own_address().1 != 0 =>
        {
            let (scheme, port) = own.own_address();
            let address = format!("{scheme}://{}:{port}", own.internal_address);
            vec![server_url(&address)?]
        }
        (None, Some(config)) => config.discovery.clone(),
        (None, None) => return Err(Failure::Usage("Give --etc DIR or --server URL".to_owned())),
    };
    let requires_tls = config.as_ref().is_some_and(|it| it.security.encrypts_peers);
    let secret = config.and_then(|config| config.shared_secret);
    let peers = Arc::new(Peers::new(
        Handle::current(),
        secret.as_deref(),
        requires_tls,
    )?);
    let admin = Admin::connect(tributary_coordinator::store_transport(peers), &listed).await;
    admin.map_err(|error| match error {
        // Between nodes that use TLS, another secret only shows as a broken handshake.
        tributary_state::Error::Unreachable { .. } => Failure::Run(format!(
            "{error}. If the coordinator runs, --etc must name a folder with its internal-communication.shared-secret"
        )),
        other => other.into(),
    })
}

async fn status(admin: &Admin) -> Result<(), Failure> {
    let mut rows = vec![["node_id", "http_uri", "role", "term", "applied"].map(String::from)];
    let mut has_active = false;
    for (id, member, word) in admin.members().await {
        let role = match &word {
            None => "unreachable",
            Some(own) if own.is_active => "active",
            Some(_) if !admin.status.voters.contains(&id) => "joining",
            Some(own) if own.has_leader => "follower",
            Some(_) => "no-quorum",
        };
        has_active |= role == "active";
        let figure = |number: Option<u64>| number.map_or("-".to_owned(), |it| it.to_string());
        rows.push([
            harmless(&member.name).into_owned(),
            harmless(member.http_uri.trim_end_matches('/')).into_owned(),
            role.to_owned(),
            figure(word.as_ref().map(|own| own.term)),
            figure(word.and_then(|own| own.applied)),
        ]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    for row in &rows {
        let padded = row.iter().enumerate();
        let padded = padded.map(|(column, cell)| format!("{cell:0$}", width(column).unwrap_or(0)));
        writeln!(
            stdout(),
            "{}",
            padded.collect::<Vec<_>>().join("  ").trim_end()
        )?;
    }
    match (has_active, admin.status.group) {
        (true, _) => Ok(()),
        (false, Some(_)) => Err(Failure::Run("No coordinator is active".to_owned())),
        (false, None) => Err(Failure::Run(
            "There is no group yet. It forms once all coordinators in discovery.uri run".to_owned(),
        )),
    }
}

/// The file can be read only by its owner, and replaces an earlier one only when it is whole.
async fn backup(admin: &Admin, file: &Path) -> Result<String, Failure> {
    if admin.status.applied.is_none() {
        return Err(Failure::Run("The coordinator has no state yet".to_owned()));
    }
    let (backup, is_current) = admin.backup().await?;
    let write = || -> std::io::Result<()> {
        let folder = std::path::absolute(file)?.with_file_name("");
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(backup.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(file).map(drop).map_err(|lost| lost.error)
    };
    write().map_err(|error| Failure::Run(format!("Cannot write {}: {error}", file.display())))?;
    Ok(match is_current {
        true => format!("Wrote {}", file.display()),
        false => format!(
            "Wrote {}. There is no quorum, so it may lack the latest changes",
            file.display()
        ),
    })
}
