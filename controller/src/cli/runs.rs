use anyhow::Result;
use console::{measure_text_width, truncate_str};
use fleet_reports::render::Table;
use fleet_reports::run::State;
use fleet_reports::store::{Digest, Store};
use fleet_reports::text::printable;
use fleet_reports::units::format_seconds;
use itertools::Itertools;

use super::output::{Output, note};
use crate::exit::Exit;

/// What the other columns leave of 80 for the label and the plan.
const NAMES: usize = 25;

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

fn label(run: &Digest) -> &str {
    run.label.as_deref().unwrap_or_default()
}

fn table(digests: &[Digest], store: &Store) -> String {
    if digests.is_empty() {
        return format!("There are no runs in {}.\n", store.root().display());
    }
    let cut = |name: &str, width: usize| truncate_str(&printable(name), width, "…").into_owned();
    let labels = digests.iter().map(|run| measure_text_width(label(run))).max().unwrap_or(0).clamp(5, NAMES - 6);
    let mut table = Table::new(["run (UTC)", "label", "plan", ">hosts", ">time", "result"]);
    for run in digests {
        table.row([
            run.id.clone(),
            cut(label(run), labels),
            cut(&run.plan, NAMES - labels),
            run.hosts.to_string(),
            run.seconds.map(format_seconds).unwrap_or_default(),
            if run.state == State::Finished { run.verdict.as_str() } else { run.state.as_str() }.to_owned(),
        ]);
    }
    table.render("")
}
