//! The report on one run: what was measured, and what stands against a pass.

mod findings;

use anyhow::Result;
use itertools::{Itertools, izip};
use polars::prelude::*;
use serde::Serialize;

use crate::event::{BuildRecord, Outcome};
use crate::finding::{Finding, Verdict};
pub use crate::frames::RowKey;
use crate::frames::{self, Observation};
use crate::run::{Run, State};
use crate::telemetry::Notes;
pub use findings::{findings, findings_within};
pub(crate) use findings::{located, titled};

#[derive(Serialize)]
pub struct Summary {
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    pub run: String,
    pub label: Option<String>,
    pub plan: String,
    pub state: State,
    pub seconds: Option<f64>,
    pub hosts: usize,
    pub launches: usize,
    pub passed: usize,
    /// Of the launches, those that `--retry` took from an earlier run.
    pub carried_over: usize,
    pub rounds: usize,
    /// What was left out for a harmless reason.
    pub skipped: Vec<String>,
    pub builds: Vec<BuildRecord>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub key: RowKey,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub samples: u32,
    /// What telemetry saw during its launches.
    pub notes: Vec<String>,
}

pub fn summarise(run: &Run) -> Result<Summary> {
    let findings = findings(run);
    Ok(Summary {
        verdict: Verdict::of(&findings),
        findings,
        run: run.manifest.id.clone(),
        label: run.manifest.label.clone(),
        plan: run.manifest.name.clone(),
        state: run.state,
        seconds: run.seconds(),
        hosts: run.manifest.hosts.len(),
        launches: run.launches().count(),
        passed: run.launches().filter(|attempt| attempt.outcome() == Some(Outcome::Passed)).count(),
        carried_over: run.launches().filter(|attempt| attempt.launch.carried_from.is_some()).count(),
        rounds: run
            .launches()
            .filter(|attempt| attempt.launch.carried_from.is_none())
            .unique_by(|attempt| attempt.launch.round)
            .count(),
        skipped: findings::skips(run),
        builds: run.builds.clone(),
        rows: rows(run)?,
    })
}

fn rows(run: &Run) -> Result<Vec<Row>> {
    let observations = run.measurements().map(|(launch, figure)| {
        let hardware = run.hardware_of(&launch.place.host);
        Observation { launch, figure, variant: &launch.variant, hardware, side: 0, place: 0 }
    });
    let value = || col("value");
    let aggregates = [
        value().median().alias("median"),
        value().min().alias("min"),
        value().max().alias("max"),
        len().alias("samples"),
        col("launch"),
    ];
    let (keys, frame) = frames::by_row(&observations.collect_vec(), aggregates)?;

    let numbers = |name: &str| Ok::<_, PolarsError>(frame.column(name)?.f64()?.iter().flatten());
    let rows = izip!(
        keys,
        numbers("median")?,
        numbers("min")?,
        numbers("max")?,
        frame.column("samples")?.u32()?.iter().flatten()
    );
    let mut rows = rows
        .map(|(key, median, min, max, samples)| Row { key, median, min, max, samples, notes: Vec::new() })
        .collect_vec();
    let notes = Notes::of(run);
    for (index, row) in rows.iter_mut().enumerate() {
        row.notes = notes.on(frames::list(&frame, "launch", index)?.u64()?.iter().flatten());
    }
    frames::sort_rows(&mut rows, &run.manifest.benchmarks, |row| &row.key);
    Ok(rows)
}
