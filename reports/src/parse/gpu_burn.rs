//! gpu-burn's last progress record. Earlier ones show 0 for a GPU that has not reported yet.

use anyhow::{Result, ensure};

use super::{Incomplete, Number, Reading};

pub(super) fn read(output: &str) -> Result<Vec<Reading>> {
    let lacks = |what: &str| Incomplete(format!("its output has no {what}"));
    let (progress, verdicts) = output.rsplit_once("\nTested ").ok_or_else(|| lacks("closing verdicts"))?;
    let record = progress.lines().rev().find_map(|line| line.rsplit_once("proc'd:")?.1.split_once("errors:"));
    let (rates, _) = record.ok_or_else(|| lacks("progress record"))?;
    let rates: Vec<&str> = rates.split('(').filter_map(|part| Some(part.split_once(" Gflop/s)")?.0)).collect();
    ensure!(verdicts.matches(": OK").count() == rates.len(), lacks("verdict for every GPU"));

    let reading = |(gpu, rate): (usize, &&str)| {
        let number = Number::parse(rate)?;
        // It calls a GPU OK that never finished a multiplication.
        ensure!(number.value > 0.0, lacks(&format!("work by GPU {gpu}")));
        let case = if rates.len() > 1 { format!("gpu={gpu}") } else { String::new() };
        Ok(Reading::new("compute", number, "Gflop/s").of(None, &case, ""))
    };
    rates.iter().enumerate().map(reading).collect()
}
