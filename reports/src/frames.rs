//! Runs as Polars frames.

use anyhow::Result;
use itertools::Itertools;
use polars::prelude::*;
use serde::Serialize;

use crate::event::{Better, Figure, Launch};
use crate::run::{Attempt, Run};

fn column<T, V, Phantom: ?Sized>(name: &str, rows: &[T], value: impl Fn(&T) -> V) -> Column
where
    Series: NamedFrom<Vec<V>, Phantom>,
{
    Column::new(name.into(), rows.iter().map(value).collect::<Vec<V>>())
}

/// One row a figure, in the columns that users are promised.
pub fn measurements(run: &Run) -> Result<DataFrame> {
    let rows = run.measurements().collect_vec();
    let columns = vec![
        column("run", &rows, |_| run.manifest.id.as_str()),
        column("launch", &rows, |(launch, _)| launch.launch),
        column("benchmark", &rows, |(launch, _)| launch.benchmark.as_str()),
        column("variant", &rows, |(launch, _)| launch.variant.as_str()),
        column("host", &rows, |(launch, _)| launch.place.host.as_str()),
        column("device", &rows, |(launch, _)| launch.place.device.as_str()),
        column("peer", &rows, |(launch, _)| launch.place.peer.as_str()),
        column("peer_device", &rows, |(launch, _)| launch.place.peer_device.as_str()),
        column("case", &rows, |(_, figure)| figure.case.as_str()),
        column("size_bytes", &rows, |(_, figure)| figure.size_bytes),
        column("metric", &rows, |(_, figure)| figure.metric.as_str()),
        column("value", &rows, |(_, figure)| figure.value),
        column("unit", &rows, |(_, figure)| figure.unit.as_str()),
        column("better", &rows, |(_, figure)| figure.better.as_str()),
        column("repeat", &rows, |(launch, _)| launch.repeat),
    ];
    Ok(DataFrame::new(rows.len(), columns)?)
}

/// One row a launch, for the attempt that counts.
pub fn launches(run: &Run) -> Result<DataFrame> {
    let rows = run.launches().collect_vec();
    let command = |attempt: &Attempt| attempt.result.as_ref()?.tasks.last().map(|task| task.command.clone());
    let stacks = |launch: &Launch| launch.stacks.iter().map(|(name, key)| format!("{name}={key}")).join(",");
    let columns = vec![
        column("run", &rows, |_| run.manifest.id.as_str()),
        column("launch", &rows, |row| row.launch.launch),
        column("benchmark", &rows, |row| row.launch.benchmark.as_str()),
        column("variant", &rows, |row| row.launch.variant.as_str()),
        column("host", &rows, |row| row.launch.place.host.as_str()),
        column("device", &rows, |row| row.launch.place.device.as_str()),
        column("peer", &rows, |row| row.launch.place.peer.as_str()),
        column("peer_device", &rows, |row| row.launch.place.peer_device.as_str()),
        column("round", &rows, |row| row.launch.round),
        column("repeat", &rows, |row| row.launch.repeat),
        column("attempt", &rows, |row| row.launch.attempt),
        column("started", &rows, |row| format!("{:.6}", row.launch.at)),
        column("finished", &rows, |row| row.result.as_ref().map(|result| format!("{:.6}", result.at))),
        column("outcome", &rows, |row| row.outcome().map(|outcome| outcome.as_str())),
        column("reason", &rows, |row| row.reason()),
        column("command", &rows, |row| command(row)),
        column("stacks", &rows, |row| stacks(&row.launch)),
        column("carried_from", &rows, |row| row.launch.carried_from.as_deref()),
    ];
    Ok(DataFrame::new(rows.len(), columns)?)
}

/// One row for each device of each launch.
pub fn telemetry(run: &Run) -> Result<DataFrame> {
    let tasks = run.launches().flat_map(|attempt| {
        attempt.result.iter().flat_map(|result| &result.tasks).map(|task| (attempt.launch.launch, task))
    });
    let rows = tasks
        .flat_map(|(launch, task)| task.telemetry.devices.iter().map(move |seen| (launch, task.host.as_str(), seen)))
        .collect_vec();
    let columns = vec![
        column("run", &rows, |_| run.manifest.id.as_str()),
        column("launch", &rows, |(launch, ..)| *launch),
        column("host", &rows, |(_, host, _)| *host),
        column("device", &rows, |(.., seen)| seen.device.as_str()),
        column("samples", &rows, |(.., seen)| seen.samples),
        column("max_temperature_c", &rows, |(.., seen)| seen.max_temperature_c),
        column("mean_power_w", &rows, |(.., seen)| seen.mean_power_w),
        column("mean_clock_mhz", &rows, |(.., seen)| seen.mean_clock_mhz),
        column("throttled", &rows, |(.., seen)| seen.throttled),
        column("throttle_reasons", &rows, |(.., seen)| seen.throttle_reasons.join(",")),
        column("counters", &rows, |(.., seen)| {
            seen.counters.iter().map(|(name, rise)| format!("{name}={rise}")).join(",")
        }),
    ];
    Ok(DataFrame::new(rows.len(), columns)?)
}

/// What keeps the rows of a report apart.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RowKey {
    pub benchmark: String,
    pub variant: String,
    pub hardware: String,
    pub metric: String,
    pub case: String,
    pub size_bytes: Option<u64>,
    pub unit: String,
    pub better: Better,
}

/// A figure on its way into a report.
pub struct Observation<'a> {
    pub launch: &'a Launch,
    pub figure: &'a Figure,
    pub variant: &'a str,
    pub hardware: &'a str,
    /// Which side of a comparison, and which host or pair.
    pub side: u32,
    pub place: u32,
}

const ROW_KEY: [&str; 8] = ["benchmark", "variant", "hardware", "metric", "case", "size_bytes", "unit", "better"];

/// Groups by row and applies `aggregates` to the row's samples. One launch is one sample, so a
/// figure that it printed several times counts as their median.
pub fn by_row(rows: &[Observation], aggregates: impl AsRef<[Expr]>) -> Result<(Vec<RowKey>, DataFrame)> {
    let columns = vec![
        column("benchmark", rows, |row| row.launch.benchmark.as_str()),
        column("variant", rows, |row| row.variant),
        column("hardware", rows, |row| row.hardware),
        column("metric", rows, |row| row.figure.metric.as_str()),
        column("case", rows, |row| row.figure.case.as_str()),
        column("size_bytes", rows, |row| row.figure.size_bytes),
        column("unit", rows, |row| row.figure.unit.as_str()),
        column("better", rows, |row| row.figure.better.as_str()),
        column("side", rows, |row| row.side),
        column("place", rows, |row| row.place),
        column("launch", rows, |row| row.launch.launch),
        column("value", rows, |row| row.figure.value),
        column("resolution", rows, |row| row.figure.resolution),
    ];
    let sample_key = ROW_KEY.into_iter().chain(["side", "place", "launch"]).map(col).collect_vec();
    let frame = DataFrame::new(rows.len(), columns)?
        .lazy()
        .group_by_stable(sample_key)
        .agg([col("value").median(), col("resolution").min()])
        .group_by_stable(ROW_KEY.map(col))
        .agg(aggregates)
        .collect()?;

    let text = |name: &str| {
        Ok::<_, PolarsError>(frame.column(name)?.str()?.iter().map(|text| text.unwrap_or_default().to_owned()))
    };
    let keys = itertools::izip!(
        text("benchmark")?,
        text("variant")?,
        text("hardware")?,
        text("metric")?,
        text("case")?,
        frame.column("size_bytes")?.u64()?.iter(),
        text("unit")?,
        text("better")?
    );
    let keys = keys.map(|(benchmark, variant, hardware, metric, case, size_bytes, unit, better)| {
        let better = Better::ALL.into_iter().find(|known| known.as_str() == better).unwrap_or(Better::None);
        RowKey { benchmark, variant, hardware, metric, case, size_bytes, unit, better }
    });
    Ok((keys.collect(), frame))
}

/// One row's values of an aggregate that kept them all.
pub fn list(frame: &DataFrame, name: &str, row: usize) -> Result<Series> {
    Ok(frame.column(name)?.list()?.get_as_series(row).unwrap_or_default())
}

/// Puts rows in reading order: benchmarks as the plan has them, like rows together, sizes ascending.
pub fn sort_rows<T>(rows: &mut [T], benchmarks: &[String], key: impl Fn(&T) -> &RowKey) {
    let mut metrics = indexmap::IndexSet::new();
    let mut variants = indexmap::IndexSet::new();
    let mut cases = indexmap::IndexSet::new();
    for row in rows.iter().map(&key) {
        metrics.insert(row.metric.clone());
        variants.insert(row.variant.clone());
        cases.insert(row.case.clone());
    }
    rows.sort_by_cached_key(|row| {
        let row = key(row);
        let benchmark = benchmarks.iter().position(|name| *name == row.benchmark).unwrap_or(usize::MAX);
        let position =
            (metrics.get_index_of(&row.metric), variants.get_index_of(&row.variant), cases.get_index_of(&row.case));
        (benchmark, row.benchmark.clone(), row.hardware.clone(), position, row.size_bytes)
    });
}
