//! Runs as Polars frames.

use anyhow::Result;
use itertools::Itertools;
use polars::prelude::*;

use crate::event::Launch;
use crate::figures::Catalogue;
use crate::run::{Attempt, Run};

/// Of one frame of measurements. Twenty million at once would take gigabytes.
const BATCH: usize = 1 << 18;

pub const MEASUREMENT: [&str; 15] = [
    "run",
    "launch",
    "benchmark",
    "variant",
    "host",
    "device",
    "peer",
    "peer_device",
    "case",
    "size_bytes",
    "metric",
    "value",
    "unit",
    "better",
    "repeat",
];

fn column<T, V, Phantom: ?Sized>(name: &str, rows: &[T], value: impl Fn(&T) -> V) -> Column
where
    Series: NamedFrom<Vec<V>, Phantom>,
{
    Column::new(name.into(), rows.iter().map(value).collect::<Vec<V>>())
}

/// One row a figure, in the columns that users are promised. There is at least one frame.
pub fn measurements(run: &Run) -> impl Iterator<Item = Result<DataFrame>> {
    let catalogue = Catalogue::of(run);
    let series = catalogue.series.iter().collect_vec();
    let by_series = [
        column("benchmark", &series, |series| series.benchmark),
        column("device", &series, |series| series.device),
        column("case", &series, |series| series.case),
        column("size_bytes", &series, |series| series.size_bytes),
        column("metric", &series, |series| series.metric),
        column("unit", &series, |series| series.unit),
        column("better", &series, |series| series.better.as_str()),
    ];
    let launches = run.passed().map(|(launch, _)| launch).collect_vec();
    let by_launch = [
        column("run", &launches, |_| run.manifest.id.as_str()),
        column("launch", &launches, |launch| launch.launch),
        column("variant", &launches, |launch| launch.variant.as_str()),
        column("host", &launches, |launch| launch.place.host.as_str()),
        column("peer", &launches, |launch| launch.place.peer.as_str()),
        column("peer_device", &launches, |launch| launch.place.peer_device.as_str()),
        column("repeat", &launches, |launch| launch.repeat),
    ];
    let (mut waiting, mut is_first) = (run.passed().zip(0..).peekable(), true);
    std::iter::from_fn(move || {
        (std::mem::take(&mut is_first) || waiting.peek().is_some()).then_some(())?;
        let (mut launches, mut series, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(((launch, result), index)) = waiting.next_if(|_| values.len() < BATCH) {
            for cell in catalogue.cells(launch, result) {
                launches.push(index);
                series.push(cell.series as IdxSize);
                values.push(cell.value);
            }
        }
        let gathered = by_series.iter().map(|column| column.take_slice(&series));
        let gathered = gathered.chain(by_launch.iter().map(|column| column.take_slice(&launches)));
        let columns = gathered.chain([Ok(Column::new("value".into(), values))]).try_collect();
        Some(columns.and_then(|columns| DataFrame::new(series.len(), columns)?.select(MEASUREMENT)).map_err(Into::into))
    })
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
