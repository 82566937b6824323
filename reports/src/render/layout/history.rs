//! Rows over the stored runs.

use itertools::Itertools;

use super::comparison::{exact_percent, word};
use super::{Block, Cell, Line, change_cells, list, tables};
use crate::compare::RowVerdict;
use crate::compare::history::{History, Row};
use crate::text::count;
use crate::units::format_value;

pub fn blocks(history: &History) -> Vec<Block> {
    let stepped = history.rows.iter().filter(|row| !row.steps.is_empty()).count();
    let (rows, runs) = (count(history.rows.len(), "row"), count(history.runs.len(), "run"));
    let sentence = match history.verdict {
        RowVerdict::Inconclusive => format!("too few runs have the same figures to see a step ({rows}, {runs})"),
        _ => format!("{stepped} of {rows} stepped over {runs} (threshold {})", exact_percent(history.threshold)),
    };
    let mut blocks = vec![Block::Verdict { word: word(history.verdict), sentence }];
    let steps = history.rows.iter().flat_map(|row| &row.steps).into_group_map_by(|step| &step.run);
    for (run, steps) in history.runs.iter().rev().filter_map(|run| Some((run, steps.get(&run.id)?))) {
        let label = run.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
        let steps = steps.iter().map(|step| {
            (
                word(step.verdict),
                format!("{}: {} → {}", step.message, format_value(step.before), format_value(step.after)),
            )
        });
        let differences = run.differences.iter().map(|difference| ("with".into(), difference.clone()));
        blocks.push(list(&format!("At run {}{label}", run.id), differences.chain(steps)));
    }

    fn line(row: &Row) -> Line<'_> {
        let (first, last) = (row.points[0].value, row.points[row.points.len() - 1].value);
        let [change, _] = change_cells(Some(last / first - 1.0).filter(|change| change.is_finite()), None, None);
        let [first, last] = [first, last].map(|value| Cell::from(format_value(value)));
        let cells = vec![first, last, change, sparkline(row).into(), word(row.verdict)];
        Line { key: &row.key, cells, notes: &[], has_moved: !row.steps.is_empty() }
    }
    blocks.extend(tables(history.rows.iter().map(line).collect(), &[">first", ">latest", ">change", "trend", ""]));
    blocks
}

/// The latest runs. Its height stands for at least 10%, so that noise looks flat.
fn sparkline(row: &Row) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const WIDTH: usize = 20;
    let values = row.points[row.points.len().saturating_sub(WIDTH)..].iter().map(|point| point.value);
    let (low, high) = values.clone().minmax().into_option().unwrap_or_default();
    let height = (high - low).max(high.abs() / 10.0);
    values.map(|value| BARS[(((value - low.midpoint(high)) / height + 0.5) * 7.0).round() as usize % 8]).collect()
}
