//! The comparison of two or more sides.

use itertools::Itertools;

use super::{Block, Cell, Line, Tone, change_cells, findings, list, tables};
use crate::compare::{BenchmarkSummary, Comparison, Estimate, Row, RowVerdict, serious_loss};
use crate::finding::Finding;
use crate::text::count;
use crate::units::format_value;

pub fn blocks(comparison: &Comparison, shown: &[Finding]) -> Vec<Block> {
    let (base, later) = comparison.sides.split_first().expect("a comparison has sides");
    let names = later.iter().map(|side| &side.name).join(", ");
    let sentence = format!("{names} against {}: {}", base.name, tally(comparison));
    let mut blocks =
        vec![Block::Verdict { word: word(comparison.verdict), sentence }, Block::Text(provenance(comparison))];
    if comparison.verdict == RowVerdict::Inconclusive {
        let loss = exact_percent(serious_loss(comparison.threshold));
        blocks.push(Block::Text(match comparison.conclusive {
            true => format!("No row can hide a loss of {loss}; more repeats would narrow the rest."),
            false => format!("A loss of {loss} could hide in the noise; run with a higher --repeat."),
        }));
    }
    blocks.push(list(
        "What differs between the sides",
        comparison.differences.iter().map(|text| (Cell::default(), text.clone())),
    ));
    for side in later {
        let worst_first = |(mark, _): &(Cell, String)| {
            [Tone::Bad, Tone::Doubtful, Tone::Good].iter().position(|tone| *tone == mark.tone).unwrap_or(3)
        };
        let items = comparison.benchmarks.iter().filter(|own| own.side == side.name).flat_map(sentences);
        blocks.push(list(&format!("Under {}", side.name), items.sorted_by_key(worst_first)));
    }
    blocks.push(findings(shown));

    fn line(row: &Row) -> Line<'_> {
        let mut cells = estimate(&row.estimate).to_vec();
        cells[4].text += if row.estimate.set_aside > 0 { "*" } else { "" };
        cells[4].text.extend(row.estimate.more_repeats.map(|more| format!(" +{more}")));
        Line { key: &row.key, cells, notes: &row.notes, has_moved: row.estimate.verdict.has_moved() }
    }
    for side in later {
        let lines = comparison.rows.iter().filter(|row| row.side == side.name).map(line).collect();
        let [first, second] = [base, side].map(|side| format!(">{}", side.name));
        blocks.extend(tables(lines, &[&first, &second, ">change", ">95% interval", ""]));
    }
    let set_aside: usize = comparison.rows.iter().map(|row| row.estimate.set_aside).sum();
    let legend = [
        (set_aside > 0).then(|| format!("* marks rows that had {} set aside.", count(set_aside, "wild sample"))),
        comparison
            .rows
            .iter()
            .any(|row| row.estimate.more_repeats.is_some())
            .then(|| "+N is about how many more repeats would settle a row.".to_owned()),
    ];
    blocks.extend(Some(legend.into_iter().flatten().join(" ")).filter(|legend| !legend.is_empty()).map(Block::Legend));
    blocks
}

fn sentences(summary: &BenchmarkSummary) -> Vec<(Cell, String)> {
    let mut items = summary.moves.iter().map(|own| (word(own.verdict), own.message.clone())).collect_vec();
    let (name, rows) = (&summary.benchmark, count(summary.rows, "row"));
    if summary.inconclusive > 0 {
        let advice =
            summary.more_repeats.map(|more| format!("; about {} would settle it", count(more as usize, "more repeat")));
        let sentence =
            format!("{name} is inconclusive in {} of {rows}{}", summary.inconclusive, advice.unwrap_or_default());
        items.push((Tone::Doubtful.on("open"), sentence));
    } else if summary.verdict == RowVerdict::Same {
        items.push((word(RowVerdict::Same), format!("{name} is the same, in {rows}")));
    }
    items
}

pub fn word(verdict: RowVerdict) -> Cell {
    let tone = match verdict {
        RowVerdict::Worse => Tone::Bad,
        RowVerdict::Better => Tone::Good,
        RowVerdict::Same => Tone::Plain,
        RowVerdict::Inconclusive | RowVerdict::Missing => Tone::Doubtful,
        RowVerdict::NotJudged => Tone::Quiet,
    };
    tone.on(verdict.as_str())
}

/// Base, value, change, interval and verdict.
pub fn estimate(estimate: &Estimate) -> [Cell; 5] {
    let [base, value] = [estimate.base, estimate.value].map(|value| value.map_or("-".to_owned(), format_value).into());
    let [change, interval] = change_cells(estimate.change, estimate.ci_low, estimate.ci_high);
    [base, value, change, interval, word(estimate.verdict)]
}

fn tally(comparison: &Comparison) -> String {
    use RowVerdict::{Better, Inconclusive, Missing, Same, Worse};
    let counts = [Worse, Better, Same, Inconclusive, Missing]
        .map(|verdict| (comparison.rows.iter().filter(|row| row.estimate.verdict == verdict).count(), verdict));
    let parts = counts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, verdict)| format!("{number} {}", verdict.as_str()))
        .join(", ");
    match counts.iter().map(|(number, _)| number).sum() {
        0 => "there are no figures to judge".to_owned(),
        total => format!("{parts} ({}, threshold {})", count(total, "row"), exact_percent(comparison.threshold)),
    }
}

fn provenance(comparison: &Comparison) -> String {
    if comparison.interleaved {
        return format!("From run {}, with the sides interleaved.", comparison.sides[0].run);
    }
    let runs = comparison.sides.iter().map(|side| format!("{} is run {}", side.name, side.run)).join("; ");
    format!("{runs}. The sides were not interleaved, so whatever drifted between the runs counts as change.")
}

pub fn exact_percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 100.0)
}
