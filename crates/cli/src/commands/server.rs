//! `tributary server`.

use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;

use tokio::signal::unix::{SignalKind, signal};

use super::failure::Failure;
use crate::node::{Node, Setup};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder with config.properties and catalog/
    #[arg(long, value_name = "DIR")]
    pub etc: PathBuf,
    /// Also stop when standard input ends, so that a demo's servers cannot outlive it
    #[arg(long, hide = true)]
    until_end_of_input: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // Listening begins before serving does, so that a node that is ready always stops gracefully.
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    let node = Node::serve(Setup::load(&arguments.etc)?)?;
    let end_of_input = async {
        if arguments.until_end_of_input {
            let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
        } else {
            pending().await
        }
    };
    let mut end_of_input = pin!(end_of_input);
    runtime.block_on(async {
        let mut stop_now = pin!(async {
            tokio::select! {
                _ = interrupt.recv() => {}
                () = &mut end_of_input => {}
            }
        });
        tokio::select! {
            () = &mut stop_now => return,
            _ = terminate.recv() => tracing::info!("stopping once the running queries have ended"),
        }
        tokio::select! {
            () = node.drain() => {}
            () = stop_now => {}
            _ = terminate.recv() => {}
        }
    });
    // A read of standard input cannot be interrupted.
    runtime.shutdown_background();
    node.shutdown();
    Ok(())
}
