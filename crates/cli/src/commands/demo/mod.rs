//! `tributary demo`: two real clusters in a temporary folder, and federated queries on them.

mod cluster;
mod data;
mod link;

use std::io::{IsTerminal, stdin, stdout};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tributary_client::Client;

use super::failure::Failure;
use super::output::Format;
use super::runner::{Runner, with_runtime};
use super::shell;
use super::terminal::note;
use cluster::Cluster;

const NODES: &str =
    "SELECT node_id, http_uri, coordinator, state FROM system.runtime.nodes ORDER BY node_id";
const JOIN: &str = "\
-- tributary: ignore no-partition-filter
SELECT n.name AS nation, ch.name AS channel, count(*) AS sales, sum(s.amount) AS revenue
FROM files.shop.sales s                                 -- Parquet, a folder for each year
JOIN files.shop.channels ch ON ch.id = s.channel_id     -- CSV
JOIN tpch.tiny.customer c ON c.custkey = s.custkey      -- another catalog
JOIN tpch.tiny.nation n ON n.nationkey = c.nationkey
GROUP BY n.name, ch.name
ORDER BY revenue DESC
LIMIT 5";
const FAR_JOIN: &str = "\
SELECT c.reason, count(*) AS items, sum(l.quantity) AS quantity
FROM files.shop.complaints c                                -- here
JOIN east.tpch.tiny.lineitem l ON l.orderkey = c.orderkey   -- in the other data centre
GROUP BY c.reason
ORDER BY c.reason";
const FILTERING: &str = "enable_dynamic_filtering";
/// Data this small would otherwise be left to one worker.
const SPREAD: &str = "force_distributed";

pub fn run() -> Result<(), Failure> {
    with_runtime(|runtime| {
        // Signals are held from before there is anything to leave behind.
        let [interrupt, terminate, hangup] = {
            let _context = runtime.enter();
            [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ]
        };
        note(
            "Starting a coordinator and two workers with sample data, and a second data centre...",
        );
        let cluster = Arc::new(Cluster::start(&runtime)?);
        exit_on(terminate, &cluster, &runtime);
        exit_on(hangup, &cluster, &runtime);
        let exit_on_interrupt = exit_on(interrupt, &cluster, &runtime);
        let outcome = tour(&cluster, runtime).and_then(|runner| {
            if !(stdin().is_terminal() && stdout().is_terminal()) {
                return Ok(());
            }
            // In the shell, Ctrl-C only cancels a statement.
            exit_on_interrupt.abort();
            note(&format!(
                "\nThe cluster runs at {} until you quit. Try SHOW TABLES;",
                cluster.url
            ));
            shell::run(runner)
        });
        cluster.stop();
        outcome
    })
}

fn exit_on(mut signal: Signal, cluster: &Arc<Cluster>, runtime: &Handle) -> JoinHandle<()> {
    let cluster = Arc::clone(cluster);
    runtime.spawn(async move {
        if signal.recv().await.is_some() {
            cluster.stop();
            std::process::exit(1);
        }
    })
}

fn tour(cluster: &Cluster, runtime: Handle) -> Result<Runner, Failure> {
    let mut client = Client::connect(cluster.url.clone())?;
    runtime.block_on(cluster.wait_for_nodes(&mut client))?;
    client.session.catalog = Some("files".to_owned());
    client.session.schema = Some(data::SCHEMA.to_owned());
    let mut runner = Runner::new(runtime, client, Format::Table);
    show(&mut runner, "The nodes, each a process of its own", NODES)?;

    runner
        .client
        .session
        .properties
        .insert(SPREAD.to_owned(), "true".to_owned());
    show(&mut runner, "A join across two catalogs", JOIN)?;
    runner.client.session.properties.remove(SPREAD);

    let work = format!(
        "SELECT node_id, count(*) AS tasks, sum(processed_input_rows) AS rows_scanned\n\
         FROM system.runtime.tasks\n\
         WHERE query_id = '{}'\n\
         GROUP BY node_id ORDER BY node_id",
        runner.last_query_id.replace('\'', "''")
    );
    show(&mut runner, "What each node did for it", &work)?;
    cross_the_link(cluster, &mut runner)?;
    Ok(runner)
}

fn cross_the_link(cluster: &Cluster, runner: &mut Runner) -> Result<(), Failure> {
    let start = cluster.link.bytes.get();
    runner
        .client
        .session
        .properties
        .insert(FILTERING.to_owned(), "false".to_owned());
    show(
        runner,
        "A join across two data centres, with the dynamic filter off",
        FAR_JOIN,
    )?;
    let between = cluster.link.bytes.get();
    runner.client.session.properties.remove(FILTERING);
    note("\n-- The same with the filter, which sends the keys there first\n");
    runner.run(FAR_JOIN)?;
    let (without, with) = (between - start, cluster.link.bytes.get() - between);
    note("\n-- What crossed the link, in both directions\n");
    runner.run(&format!(
        "SELECT * FROM (VALUES ('without the filter', {without}), ('with the filter', {with})) AS t (run, bytes_crossed)"
    ))
}

fn show(runner: &mut Runner, title: &str, sql: &str) -> Result<(), Failure> {
    note(&format!("\n-- {title}\n{sql};\n"));
    runner.run(sql)
}
