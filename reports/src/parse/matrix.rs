//! Device-by-device matrices, as nvbandwidth, TransferBench and rocm-bandwidth-test print them.
//! Their sums and averages are no link's rate, and are left out.

use anyhow::{Result, bail, ensure};

use super::{Incomplete, Number, Reading, cut_short};

struct Matrix<'a> {
    columns: Vec<String>,
    rows: Vec<(String, Vec<&'a str>)>,
}

impl<'a> Matrix<'a> {
    /// Columns and rows go by number. It ends at the first line of anything else.
    fn numbered(text: &'a str) -> Self {
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n') && !line.trim().is_empty());
        let mut lines = lines
            .map(|line| line.split_whitespace().filter(|word| *word != "D/D").collect::<Vec<_>>())
            .take_while(|words| words.first().is_some_and(|word| word.parse::<u32>().is_ok()));
        let columns = lines.next().unwrap_or_default().into_iter().map(str::to_owned).collect();
        Self { columns, rows: lines.map(|words| (words[0].to_owned(), words[1..].to_vec())).collect() }
    }

    /// A cell off the diagonal that was not measured.
    fn gap(&self) -> Option<(&String, &String)> {
        self.rows.iter().find_map(|(row, cells)| {
            Some((row, self.columns.iter().zip(cells).find(|(column, cell)| *column != row && **cell == "N/A")?.0))
        })
    }

    fn readings(&self, is_square: bool, unit: &str, case: impl Fn(&str, &str) -> String) -> Result<Vec<Reading>> {
        let least = if is_square { self.columns.len().max(1) } else { 1 };
        ensure!(self.rows.len() >= least, Incomplete("a matrix is cut short".to_owned()));
        let metric = if unit == "ns" { "latency" } else { "bandwidth" };
        let mut readings = Vec::new();
        for (row, cells) in &self.rows {
            ensure!(cells.len() == self.columns.len(), cut_short(&cells.join(" ")));
            for (column, cell) in self.columns.iter().zip(cells).filter(|(_, cell)| **cell != "N/A") {
                let number = Number::parse(cell)?;
                // Old versions print an unmeasured diagonal as zero.
                if !(is_square && row == column && number.value == 0.0) {
                    readings.push(Reading::new(metric, number, unit).of(None, &case(row, column), ""));
                }
            }
        }
        Ok(readings)
    }
}

/// Each line that holds `mark`, with all the text after it.
fn titled<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(mark).map(|(at, _)| {
        let rest = &text[text[..at].rfind('\n').map_or(0, |newline| newline + 1)..];
        rest.split_once('\n').unwrap_or((rest, ""))
    })
}

fn mode(title: &str) -> &'static str {
    if title.contains("Bidirectional") { "bidirectional" } else { "unidirectional" }
}

pub(super) fn nvbandwidth(output: &str) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    for section in format!("\n{output}").split("\nRunning ").skip(1) {
        let test = section.lines().next().unwrap_or_default().trim().trim_end_matches('.');
        let before = readings.len();
        for (mark, unit) in [("(GB/s)", "GB/s"), ("(ns)", "ns")] {
            for (title, rest) in titled(section, mark) {
                let part =
                    ["Read1", "Read2", "Write1", "Write2", "Total"].into_iter().find(|part| title.contains(part));
                let part = part.map(|part| format!(",part={}", part.to_lowercase())).unwrap_or_default();
                let is_square = title.contains("GPU(row)") && title.contains("GPU(column)");
                let case = |row: &str, column: &str| format!("test={test}{part},row={row},column={column}");
                let matrix = Matrix::numbered(rest);
                readings.extend(matrix.readings(is_square, unit, case)?);
                if let Some((row, column)) = matrix.gap().filter(|_| is_square) {
                    bail!(Incomplete(format!("{test}: GPU {row} has no peer access to GPU {column}")));
                }
            }
        }
        ensure!(readings.len() > before, Incomplete(format!("{test} was waived, or gave no result")));
    }
    Ok(readings)
}

pub(super) fn rocm_bandwidth_test(output: &str) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    for (title, rest) in titled(output, "copy peak bandwidth GB/s") {
        let case = |from: &str, to: &str| format!("mode={},from={from},to={to}", mode(title));
        readings.extend(Matrix::numbered(rest).readings(true, "GB/s", case)?);
    }
    Ok(readings)
}

/// Of a bidirectional test's three rows for each device, only their sum is kept.
pub(super) fn transferbench(output: &str) -> Result<Vec<Reading>> {
    let device = |words: &[&str]| {
        let number = words.get(1)?.parse::<u32>().ok()?;
        ["CPU", "GPU"].contains(&words[0]).then(|| format!("{}{number}", words[0].to_lowercase()))
    };
    let size = titled(output, "Bytes Per Direction").find_map(|(line, _)| line.split_whitespace().last()?.parse().ok());
    let mut readings = Vec::new();
    for (title, rest) in titled(output, "copy peak bandwidth GB/s") {
        let (body, _) = rest.split_once("Averages").ok_or_else(|| Incomplete("a matrix is cut short".to_owned()))?;
        let arrow = if mode(title) == "bidirectional" { "<->" } else { "->" };
        let mut matrix = Matrix { columns: Vec::new(), rows: Vec::new() };
        for line in body.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            if line.contains("\\DST") {
                matrix.columns = words.windows(2).filter_map(device).collect();
            } else if let Some(name) = device(&words).filter(|_| words.get(2) == Some(&arrow)) {
                matrix.rows.push((name, words[3..].to_vec()));
            }
        }
        let case = |from: &str, to: &str| format!("mode={},from={from},to={to}", mode(title));
        let found = matrix.readings(true, "GB/s", case)?;
        readings.extend(found.into_iter().map(|reading| Reading { size_bytes: size, ..reading }));
    }
    Ok(readings)
}
