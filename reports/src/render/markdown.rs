//! For a pull request: the answer and what moved, with the other tables folded away.

use itertools::Itertools;

use super::document::{Block, Cell, Role, Sheet, Tone};
use crate::text::{count, printable};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST: usize = 60_000;

pub fn text(blocks: &[Block]) -> String {
    let is_folded = |block: &&Block| matches!(block, Block::Table(Sheet { role: Role::Figures | Role::Build, .. }));
    let (folded, open): (Vec<_>, Vec<_>) = blocks.iter().partition(is_folded);
    let (mut room, mut left_out) = (MOST, 0);
    let mut fitting = |blocks: &[&Block]| {
        let mut out = String::new();
        for text in blocks.iter().map(|block| markdown(block)).filter(|text| !text.is_empty()) {
            // A long list keeps its first lines.
            let kept = if text.len() <= room {
                text.len()
            } else {
                text[..text.floor_char_boundary(room / 2)].rfind('\n').unwrap_or(0)
            };
            left_out += text[kept..].trim().lines().count();
            if kept > 0 {
                out += &format!("{}\n\n", text[..kept].trim_end());
            }
            room = if kept == text.len() { room.saturating_sub(kept + 2) } else { (room - kept) / 2 };
        }
        out
    };
    let (mut out, details) = (fitting(&open), fitting(&folded));
    if !details.is_empty() {
        out += &format!("<details><summary>More tables</summary>\n\n{details}</details>\n\n");
    }
    if left_out > 0 {
        out += &format!("{} did not fit here; `--format html` has all.\n", count(left_out, "line"));
    }
    out.trim_end().to_owned() + "\n"
}

fn markdown(block: &Block) -> String {
    match block {
        Block::Verdict { word, sentence } => format!("### {}: {}", word.text.to_uppercase(), escape(sentence)),
        Block::Text(sentence) | Block::Legend(sentence) => escape(sentence),
        Block::List { items, .. } if items.is_empty() => String::new(),
        Block::List { title, items } => {
            let title = if title.is_empty() { String::new() } else { format!("{}:\n\n", escape(title)) };
            let mark = |mark: &Cell| if mark.text.is_empty() { String::new() } else { format!("**{}** ", mark.text) };
            title + &items.iter().map(|(own, sentence)| format!("- {}{}", mark(own), escape(sentence))).join("\n")
        }
        Block::Table(sheet) => table(sheet),
    }
}

fn table(sheet: &Sheet) -> String {
    let columns = sheet.columns();
    let line =
        |cell: &dyn Fn(usize) -> String| format!("| {} |\n", columns.iter().map(|&column| cell(column)).join(" | "));
    let mut out = match (sheet.title.as_str(), sheet.subtitle.as_str()) {
        ("", _) => String::new(),
        (title, "") => format!("**{}**\n\n", escape(title)),
        (title, subtitle) => format!("**{}** ({})\n\n", escape(title), escape(subtitle)),
    };
    let heading = |column: usize| sheet.headings[column].strip_prefix('>').ok_or(&sheet.headings[column]);
    out += &line(&|column| escape(heading(column).unwrap_or_else(|text| text)));
    out += &line(&|column| if heading(column).is_ok() { "--:" } else { "---" }.to_owned());
    for row in &sheet.rows {
        out += &line(&|column| match row[column].tone {
            Tone::Bad | Tone::Good => format!("**{}**", escape(&row[column].text)),
            _ => escape(&row[column].text),
        });
    }
    out.extend(sheet.footnotes.iter().zip(1..).map(|(note, number)| format!("\n\\[{number}\\] {}\n", escape(note))));
    out
}

fn escape(text: &str) -> String {
    let mut out = String::new();
    for letter in printable(text).trim().chars() {
        match letter {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // GitHub would notify whoever has that name.
            '@' => out += "@<!-- -->",
            '\n' | '\t' => out.push(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    out
}
