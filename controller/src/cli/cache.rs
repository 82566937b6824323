use std::time::Duration;

use anyhow::Result;
use fleet_proto::stack::{Entry, Request};
use fleet_reports::hostlist::{compress, fold};
use fleet_reports::render::Table;
use fleet_reports::store::Store;
use fleet_reports::text::printable;
use itertools::Itertools;
use serde_json::json;

use super::FleetArgs;
use super::output::{Output, folded_lines};
use crate::exit::Exit;
use crate::link::{Link, StackError};
use crate::plan::duration;
use crate::run::open_request;

/// List the stacks that are built on the hosts, or remove them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl cache\n  fleetctl cache --prune --unused-for 30d")]
pub struct Cache {
    #[command(flatten)]
    fleet: FleetArgs,
    /// Remove them. The next run that needs one builds it again
    #[arg(long)]
    prune: bool,
    /// Remove only those that no run has used for this long
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "prune")]
    unused_for: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

impl Cache {
    pub async fn run(self, store: &Store) -> Result<Exit> {
        self.output.check()?;
        let (fleet, connector) = (self.fleet.fleet(store)?, self.fleet.connector(store));
        // Pruning holds the host, so that it cannot take a stack from under a run.
        let request = open_request(&format!("cache-{:016x}", rand::random::<u64>()), self.prune);
        let answers = connector
            .on_each(&fleet, async |host| {
                let link = Link::open(connector.clone(), host.clone(), request.clone(), Duration::from_secs(30))
                    .await
                    .map_err(|error| error.to_string())?;
                let prune_after_seconds = self.prune.then(|| self.unused_for.unwrap_or_default().as_secs());
                let entries = link
                    .ask::<Vec<Entry>>(&Request::List { cache: link.cache_folder(), prune_after_seconds }, Vec::new())
                    .await;
                link.close().await;
                entries.map_err(|error| match error {
                    StackError::Host(error) => error.to_string(),
                    StackError::Failed(problem) => problem,
                })
            })
            .await;

        let named = fleet.hosts.iter().map(|host| host.name.as_str()).zip(&answers).collect_vec();
        let hosts = named.iter().map(
            |(host, answer)| json!({ "host": host, "stacks": answer.as_ref().ok(), "error": answer.as_ref().err() }),
        );
        self.output.emit(&json!({ "hosts": hosts.collect_vec() }), || render(&named))?;
        Ok(if answers.iter().all(Result::is_ok) { Exit::Pass } else { Exit::NoVerdict })
    }
}

fn render(answers: &[(&str, &Result<Vec<Entry>, String>)]) -> String {
    let entries = answers.iter().flat_map(|(host, answer)| {
        answer
            .iter()
            .flatten()
            .map(|entry| (*host, (&entry.name, entry.bytes, entry.unused_seconds / 86400, entry.removed)))
    });
    let groups = fold(entries);
    let mut table = Table::new(["stack", ">MiB", ">days unused", "hosts", ""]);
    for ((name, bytes, days, removed), hosts) in &groups {
        table.row([
            printable(name),
            bytes.div_ceil(1 << 20).to_string(),
            days.to_string(),
            compress(hosts),
            if *removed { "removed" } else { "" }.to_owned(),
        ]);
    }
    let errors =
        folded_lines(answers.iter().filter_map(|(host, answer)| Some((*host, answer.as_ref().err()?.clone()))));
    if groups.is_empty() { "No stack is cached.\n".to_owned() + &errors } else { table.render("") + &errors }
}
