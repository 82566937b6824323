//! The client's table of `ucx_perftest`.
//!
//! Only the `Final:` row is a result, and only its `overall` columns cover the whole run. `MB/s`
//! means 2^20 bytes. The time column is a latency only where the heading says so.

use anyhow::{Result, bail};

use super::{Number, Reading};
use crate::text;

pub(super) fn read(output: &str) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    let mut times_are_latency = false;
    // A row without its line end may have lost digits.
    for line in output.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        if line.contains("bandwidth (MB/s)") {
            times_are_latency = line.contains("latency (usec)");
        }
        let Some(row) = line.trim_start().strip_prefix("Final:") else { continue };
        let numbers = row.split_whitespace().map(Number::parse).collect::<Result<Vec<_>>>()?;
        let (latency, bandwidth, rate) = match numbers[..] {
            // Tests that do not time each message print a median of zero.
            [_, median, _, mean, _, bandwidth, _, rate] => {
                (if median.value > 0.0 { median } else { mean }, bandwidth, rate)
            }
            // With several threads.
            [_, mean, bandwidth, rate] => (mean, bandwidth, rate),
            _ => bail!("its result row has an unknown form: {}", text::excerpt(line)),
        };
        let mut add = |metric: &str, number, unit: &str| {
            readings.push(Reading {
                metric: metric.to_owned(),
                number,
                unit: Some(unit.to_owned()),
                ..Reading::default()
            });
        };
        if times_are_latency {
            add("latency", latency, "us");
        }
        add("bandwidth", bandwidth, "MiB/s");
        add("message_rate", rate, "msg/s");
    }
    Ok(readings)
}
