//! Lays out computed results for a terminal. Nothing here decides anything.

mod comparison;
mod summary;
mod table;

use console::{Style, style};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::finding::{Finding, Severity, Verdict};
use crate::frames::RowKey;
use crate::{text, units};
pub use comparison::{comparison, run_with_comparison};
pub use summary::summary;
pub use table::Table;

pub const WIDTH: usize = 80;

/// A line that starts with `lead`, wrapped to hang under its first word.
pub fn item(lead: &str, sentence: &str) -> String {
    let hanging = " ".repeat(console::measure_text_width(lead));
    let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&hanging);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text::printable(sentence), options) + "\n"
}

pub fn severity_mark(severity: Severity) -> String {
    match severity {
        Severity::Fail => style("fail").red(),
        Severity::Incomplete => style("gap ").yellow(),
        Severity::Warn => style("warn").yellow(),
    }
    .to_string()
}

/// Findings that differ only in their host share a line.
pub fn findings(findings: &[Finding]) -> String {
    let mut folded: IndexMap<(Severity, &str), Vec<&str>> = IndexMap::new();
    for finding in findings {
        let after_host = finding.host.as_deref().and_then(|host| {
            Some((host, finding.message.strip_prefix(host).filter(|rest| rest.starts_with([' ', ':']))?))
        });
        folded
            .entry((finding.severity, after_host.map_or(&finding.message, |(_, rest)| rest)))
            .or_default()
            .extend(after_host.map(|(host, _)| host));
    }
    let line = |((severity, rest), hosts): (&(Severity, &str), &Vec<&str>)| {
        item(&format!("  {}  ", severity_mark(*severity)), &format!("{}{rest}", crate::hostlist::compress(hosts)))
    };
    folded.iter().map(line).collect()
}

pub fn verdict_line(verdict: Verdict, sentence: &str) -> String {
    let colour = match verdict {
        Verdict::Pass => Style::new().green(),
        Verdict::Fail => Style::new().red(),
        Verdict::Incomplete => Style::new().yellow(),
    };
    headline(verdict.as_str(), colour, sentence)
}

fn headline(word: &str, colour: Style, sentence: &str) -> String {
    item(&format!("{} ", colour.bold().apply_to(format!("{}:", word.to_uppercase()))), sentence)
}

/// Rows with the same title share a table.
fn title(key: &RowKey, with_hardware: bool) -> String {
    let direction = match key.better {
        crate::event::Better::None => String::new(),
        better => format!("{} is better", better.as_str()),
    };
    let notes = [key.unit.as_str(), &direction].into_iter().filter(|note| !note.is_empty()).join(", ");
    let hardware = if with_hardware { format!(" on {}", key.hardware) } else { String::new() };
    let name = text::printable(&format!("{}: {}{hardware}", key.benchmark, key.metric));
    if notes.is_empty() {
        return style(name).bold().to_string();
    }
    format!("{} {}", style(name).bold(), style(format!("({})", text::printable(&notes))).dim())
}

/// The cells that tell a row from the others in its table.
const KEY_HEADINGS: [&str; 3] = ["variant", "case", ">size"];

fn key_cells(key: &RowKey) -> [String; 3] {
    [
        text::printable(&key.variant),
        text::printable(&key.case),
        key.size_bytes.map(units::format_size).unwrap_or_default(),
    ]
}

/// A table for each run of rows with one title. A row's notes become its footnotes.
fn tables<R>(
    rows: &[&R],
    key: impl Fn(&R) -> (&RowKey, &[String]),
    headings: &[&str],
    cells: impl Fn(&R) -> Vec<String>,
) -> String {
    let with_hardware = !rows.iter().map(|row| &key(row).0.hardware).all_equal();
    let mut out = String::new();
    for (title, group) in &rows.iter().chunk_by(|row| title(key(row).0, with_hardware)) {
        let mut table = Table::new(KEY_HEADINGS.iter().chain(headings).chain(&[""]));
        let mut footnotes = IndexSet::new();
        for row in group {
            let (key, notes) = key(row);
            let marks = notes.iter().map(|note| format!("[{}]", footnotes.insert_full(note).0 + 1)).collect();
            table.row(key_cells(key).into_iter().chain(cells(row)).chain([marks]));
        }
        out += &format!("\n{title}\n{}", table.render("  "));
        out.extend(footnotes.iter().zip(1..).map(|(note, number)| item(&format!("  [{number}] "), note)));
    }
    out
}
