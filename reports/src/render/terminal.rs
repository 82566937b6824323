//! For a terminal of 80 columns.

use console::{Style, style};

use super::Table;
use super::document::{Block, Cell, Sheet, Tone};
use super::layout;
use crate::finding::{Finding, Severity, Verdict};
use crate::text::printable;

pub const WIDTH: usize = 80;

/// A line that starts with `lead`, wrapped to hang under its first word.
pub fn item(lead: &str, sentence: &str) -> String {
    let hanging = " ".repeat(console::measure_text_width(lead));
    let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&hanging);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(sentence), options) + "\n"
}

fn colour(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => Style::new().green(),
        Tone::Bad => Style::new().red(),
        Tone::Doubtful => Style::new().yellow(),
        Tone::Quiet => Style::new().dim(),
    }
}

fn coloured(cell: &Cell) -> String {
    colour(cell.tone).apply_to(printable(&cell.text)).to_string()
}

pub fn severity_mark(severity: Severity) -> String {
    console::pad_str(&coloured(&layout::mark(severity)), 4, console::Alignment::Left, None).into_owned()
}

pub fn findings(findings: &[Finding]) -> String {
    text(&[layout::findings(findings)])
}

pub fn verdict_line(verdict: Verdict, sentence: &str) -> String {
    text(&[layout::verdict(verdict, sentence.to_owned())])
}

pub fn text(blocks: &[Block]) -> String {
    let mut out = String::new();
    for block in blocks {
        match block {
            Block::Verdict { word, sentence } => {
                let lead = colour(word.tone).bold().apply_to(format!("{}:", word.text.to_uppercase()));
                out += if out.is_empty() { "" } else { "\n" };
                out += &item(&format!("{lead} "), sentence);
            }
            Block::Text(sentence) => out += &item("", sentence),
            Block::List { items, .. } if items.is_empty() => {}
            Block::List { title, items } => {
                out.extend((!title.is_empty()).then(|| item("", &format!("{title}:"))));
                let width = items.iter().map(|(mark, _)| mark.text.len()).fold(4, usize::max);
                out.extend(items.iter().map(|(mark, sentence)| match mark.text.len() {
                    0 => item("  - ", sentence),
                    length => item(&format!("  {}{}  ", coloured(mark), " ".repeat(width - length)), sentence),
                }));
            }
            Block::Legend(sentence) => out += &format!("\n{}", item("", sentence)),
            Block::Table(sheet) => out += &table(sheet),
        }
    }
    out
}

fn table(sheet: &Sheet) -> String {
    let mut table = Table::new(sheet.headings.iter().map(|heading| printable(heading)));
    sheet.rows.iter().for_each(|row| table.row(row.iter().map(coloured)));
    let mut out = "\n".to_owned();
    if !sheet.title.is_empty() {
        out += &style(printable(&sheet.title)).bold().to_string();
        out.extend(
            (!sheet.subtitle.is_empty())
                .then(|| format!(" {}", style(format!("({})", printable(&sheet.subtitle))).dim())),
        );
        out += "\n";
    }
    out += &table.render("  ");
    out.extend(sheet.footnotes.iter().zip(1..).map(|(note, number)| item(&format!("  [{number}] "), note)));
    out
}
