//! fio's JSON. A direction that a job did not use is there too, as zeros.

use anyhow::{Result, ensure};

use super::json::documents;
use super::{Incomplete, Number, Reading};

pub(super) fn read(output: &str) -> Result<Vec<Reading>> {
    let reports = documents(output);
    ensure!(reports.len() >= output.matches("\"fio version\"").count(), Incomplete("its JSON is cut short".to_owned()));
    let mut readings = Vec::new();
    for job in reports.iter().filter_map(|report| report["jobs"].as_array()).flatten() {
        let name = job["jobname"].as_str().unwrap_or_default();
        ensure!(job["error"] == 0, "the job {name} ended with error {}", job["error"]);
        let before = readings.len();
        for direction in ["read", "write", "trim"] {
            let totals = &job[direction];
            if totals["io_bytes"].as_f64().is_none_or(|bytes| bytes == 0.0) {
                continue;
            }
            let bandwidth = if totals["bw_bytes"].is_null() { ("/bw", "KiB/s") } else { ("/bw_bytes", "B/s") };
            for (metric, (pointer, unit)) in [
                ("bandwidth", bandwidth),
                ("iops", ("/iops", "IOPS")),
                ("latency", ("/lat_ns/mean", "ns")),
                ("latency_p99", ("/clat_ns/percentile/99.000000", "ns")),
            ] {
                if let Some(value) = totals.pointer(pointer) {
                    let reading = Reading::new(metric, Number::from_json(value)?, unit);
                    readings.push(reading.of(None, &format!("direction={direction}"), &format!("job={name}")));
                }
            }
        }
        ensure!(readings.len() > before, Incomplete(format!("the job {name} moved no data")));
    }
    Ok(readings)
}
