//! Lays out computed results for a terminal. Nothing here decides anything.

mod comparison;
mod summary;
mod table;

use console::{Style, style};
use itertools::Itertools;

use crate::finding::{Finding, Severity};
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

pub fn findings(findings: &[Finding]) -> String {
    findings.iter().map(|finding| item(&format!("  {}  ", severity_mark(finding.severity)), &finding.message)).collect()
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

/// A table for each run of rows with one title.
fn tables<R>(rows: &[&R], key: impl Fn(&R) -> &RowKey, headings: &[&str], cells: impl Fn(&R) -> Vec<String>) -> String {
    let with_hardware = !rows.iter().map(|row| &key(row).hardware).all_equal();
    let mut out = String::new();
    for (title, group) in &rows.iter().chunk_by(|row| title(key(row), with_hardware)) {
        let mut table = Table::new(KEY_HEADINGS.iter().chain(headings));
        group.for_each(|row| table.row(key_cells(key(row)).into_iter().chain(cells(row))));
        out += &format!("\n{title}\n{}", table.render("  "));
    }
    out
}
