//! The demo's servers: child processes with config folders in one temporary folder.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tributary_client::Client;
use url::Url;

use super::data;
use super::link::Link;
use crate::commands::failure::Failure;

const WORKERS: [&str; 2] = ["worker-1", "worker-2"];
const START_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Cluster {
    pub url: Url,
    /// The one node of the other data centre.
    far_url: Url,
    pub link: Link,
    /// `None` once stopped. The servers are dropped before their folder.
    running: Mutex<Option<(Vec<Server>, TempDir)>>,
}

impl Cluster {
    /// Returns before the nodes are ready.
    pub fn start(runtime: &Handle) -> Result<Self, Failure> {
        Self::launch(runtime).map_err(|error| {
            Failure::Run(format!(
                "Cannot start the demo in {}: {error}",
                std::env::temp_dir().display()
            ))
        })
    }

    fn launch(runtime: &Handle) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("tributary-demo-")
            .tempdir()?;
        let root = std::path::absolute(folder.path().join("data"))?;
        data::write(&root)?;

        // The link's port is taken while these two are still held.
        let free = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let ports = (free()?, free()?);
        let (address, far_address) = (ports.0.local_addr()?, ports.1.local_addr()?);
        let link = runtime.block_on(Link::to(far_address))?;
        drop(ports);
        let url_of = |address| Url::parse(&format!("http://{address}")).map_err(io::Error::other);
        let (url, far_url) = (url_of(address)?, url_of(far_address)?);
        let catalogs = folder.path().join("coordinator/catalog");
        fs::create_dir_all(&catalogs)?;
        let root = Url::from_directory_path(&root)
            .map_err(|()| io::Error::other("its path is not absolute"))?;
        fs::write(
            catalogs.join("files.properties"),
            format!("connector.name=files\nfiles.root={root}\n"),
        )?;
        for connector in ["memory", "tpcds", "tpch"] {
            fs::write(
                catalogs.join(format!("{connector}.properties")),
                format!("connector.name={connector}\n"),
            )?;
        }

        fs::write(
            catalogs.join("east.properties"),
            format!(
                "connector.name=dc\nconnection-url=http://{}\n",
                link.address
            ),
        )?;
        let far_catalogs = folder.path().join("east/catalog");
        fs::create_dir_all(&far_catalogs)?;
        fs::write(
            far_catalogs.join("tpch.properties"),
            "connector.name=tpch\n",
        )?;

        let config = format!(
            "node-scheduler.include-coordinator=false\nhttp-server.http.port={}\n",
            address.port()
        );
        let mut servers = vec![Server::start(folder.path(), "coordinator", &config, &url)?];
        let far_config = format!("http-server.http.port={}\n", far_address.port());
        servers.push(Server::start(folder.path(), "east", &far_config, &far_url)?);
        for worker in WORKERS {
            servers.push(Server::start(
                folder.path(),
                worker,
                "coordinator=false\nhttp-server.http.port=0\n",
                &url,
            )?);
        }
        Ok(Self {
            url,
            far_url,
            link,
            running: Mutex::new(Some((servers, folder))),
        })
    }

    pub async fn wait_for_nodes(&self, client: &mut Client) -> Result<(), Failure> {
        self.wait_for(client, 1 + WORKERS.len()).await?;
        self.wait_for(&mut Client::connect(self.far_url.clone())?, 1)
            .await
    }

    async fn wait_for(&self, client: &mut Client, count: usize) -> Result<(), Failure> {
        let started = Instant::now();
        loop {
            let obstacle = match client
                .query("SELECT node_id FROM system.runtime.nodes")
                .await
            {
                Ok(nodes) if nodes.rows.len() >= count => return Ok(()),
                Ok(_) => "a worker has not joined".to_owned(),
                Err(error) => error.to_string(),
            };
            if let Some((servers, _)) = self.running.lock().as_mut() {
                servers.iter_mut().try_for_each(Server::check_alive)?;
            }
            if started.elapsed() > START_LIMIT {
                return Err(Failure::Run(format!(
                    "The cluster is not ready after {START_LIMIT:?}: {obstacle}"
                )));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns once the processes and files are gone, even if another thread began the work.
    pub fn stop(&self) {
        *self.running.lock() = None;
    }
}

struct Server {
    id: &'static str,
    process: Child,
    log: PathBuf,
}

impl Server {
    fn start(folder: &Path, id: &'static str, config: &str, coordinator: &Url) -> io::Result<Self> {
        let etc = folder.join(id);
        fs::create_dir_all(&etc)?;
        fs::write(
            etc.join("config.properties"),
            format!("{config}node.id={id}\ngrpc.port=0\ndiscovery.uri={coordinator}\n"),
        )?;
        let log = etc.join("server.log");
        let process = Command::new(std::env::current_exe()?)
            .args(["server", "--until-end-of-input", "--etc"])
            .arg(&etc)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            // Out of reach of the Ctrl-C that cancels a statement in the shell.
            .process_group(0)
            .spawn()?;
        Ok(Self { id, process, log })
    }

    fn check_alive(&mut self) -> Result<(), Failure> {
        match self.process.try_wait()? {
            None => Ok(()),
            Some(status) => Err(Failure::Run(format!(
                "The demo's {} ended ({status}):\n{}",
                self.id,
                fs::read_to_string(&self.log)?
            ))),
        }
    }
}

impl Drop for Server {
    /// It holds nothing worth a graceful stop.
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
