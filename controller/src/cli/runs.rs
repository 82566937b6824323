use anyhow::Result;
use fleet_reports::render::Table;
use fleet_reports::run::State;
use fleet_reports::store::{Digest, Store};
use fleet_reports::text::printable;
use fleet_reports::units::format_seconds;
use itertools::Itertools;

use super::output::{Output, note};
use crate::exit::Exit;

/// List the stored runs, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl runs --format json")]
pub struct Runs {
    #[command(flatten)]
    output: Output,
}

impl Runs {
    pub fn run(self, store: &Store) -> Result<Exit> {
        let (digests, unreadable): (Vec<Digest>, Vec<_>) = store.digests()?.into_iter().partition_result();
        unreadable.iter().for_each(|error| note(&format!("left out: {error:#}")));
        self.output.emit(&serde_json::json!({ "runs": digests }), || table(&digests, store))?;
        Ok(Exit::Pass)
    }
}

fn table(digests: &[Digest], store: &Store) -> String {
    if digests.is_empty() {
        return format!("There are no runs in {}.\n", store.root().display());
    }
    let mut table = Table::new(["run (UTC)", "label", "plan", ">hosts", ">launches", ">time", "result"]);
    for run in digests {
        table.row([
            run.id.clone(),
            printable(run.label.as_deref().unwrap_or_default()),
            printable(&run.plan),
            run.hosts.to_string(),
            run.launches.to_string(),
            run.seconds.map(format_seconds).unwrap_or_default(),
            if run.state == State::Finished { run.verdict.as_str() } else { run.state.as_str() }.to_owned(),
        ]);
    }
    table.render("")
}
