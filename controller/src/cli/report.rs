use anyhow::{Context, Result};
use fleet_reports::compare::{self, DEFAULT_THRESHOLD};
use fleet_reports::render;
use fleet_reports::store::Store;
use fleet_reports::summary::summarise;

use super::output::Output;
use crate::exit::Exit;

/// Report on a stored run, or compare variants or runs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fleetctl report\n  fleetctl report --compare 7.13 7.14\n  fleetctl report --compare before after --format json"
)]
pub struct Report {
    /// An id, a unique prefix of one, or a label [default: the latest run]
    run: Option<String>,
    /// Judge each later side against A. A side is a matrix value, a label or a run id
    #[arg(long, num_args = 2.., value_names = ["A", "B"])]
    compare: Vec<String>,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Threshold {
    /// The smallest change that matters [default: 3%]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    threshold: Option<f64>,
}

impl Threshold {
    pub fn fraction(&self) -> f64 {
        self.threshold.unwrap_or(DEFAULT_THRESHOLD)
    }
}

fn percentage(text: &str) -> Result<f64> {
    let percent: f64 = text
        .trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| *percent > 0.0 && *percent < 100.0)
        .context("write a percentage such as 5%")?;
    anyhow::ensure!(
        percent >= 1.0 || text.ends_with('%'),
        "write {percent}% or {}%, whichever you mean",
        (percent * 1e6).round() / 1e4
    );
    Ok(percent / 100.0)
}

impl Report {
    pub fn run(self, store: &Store) -> Result<Exit> {
        if self.compare.is_empty() {
            let summary = summarise(&store.select(self.run.as_deref())?)?;
            self.output.emit(&summary, || render::summary(&summary))?;
            return Ok(summary.verdict.into());
        }
        let sides = match &self.run {
            Some(run) => compare::resolve_within(store.select(Some(run))?.into(), &self.compare)?,
            None => compare::resolve(store, &self.compare)?,
        };
        let comparison = compare::compare(&sides, self.threshold.fraction())?;
        self.output.emit(&comparison, || render::comparison(&comparison))?;
        Ok(Exit::from(&comparison))
    }
}
