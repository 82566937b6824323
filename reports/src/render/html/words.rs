//! The verdict and the sentences under it, as plain HTML that a preview without scripts can show.

use itertools::Itertools;

use super::budget::{Budget, abridged};
use crate::render::document::{Block, Cell, Tone};
use crate::text::printable;

/// Of a list. The rest are folded, so that the evidence starts on the first screen.
const OPEN_ITEMS: usize = 8;
const LONGEST_SENTENCE: usize = 2000;

pub fn title(blocks: &[Block]) -> String {
    let verdict = blocks.iter().find_map(|block| match block {
        Block::Verdict { word, sentence } => Some(format!("{}: {sentence}", word.text)),
        _ => None,
    });
    escaped(&verdict.unwrap_or_default())
}

pub fn html(blocks: &[Block], budget: &mut Budget) -> String {
    let mut html = String::new();
    let mut is_whole = true;
    for block in blocks {
        let part = match block {
            Block::Verdict { word, sentence } => {
                format!("<h1>{} <span>{}</span></h1>\n", mark(word), headline(sentence))
            }
            Block::Text(text) => format!("<p>{}</p>\n", prose(text)),
            Block::List { title, items } if !items.is_empty() => list(title, items),
            _ => continue,
        };
        if matches!(block, Block::Verdict { .. }) || budget.spend(part.len()) {
            html += &part;
        } else {
            is_whole = false;
        }
    }
    html + if is_whole {
        ""
    } else {
        "<p>More was left out to keep this file small; <code>--format json</code> has all.</p>\n"
    }
}

/// A closing aside is set smaller.
fn headline(sentence: &str) -> String {
    match sentence.rsplit_once(" (").filter(|_| sentence.ends_with(')')) {
        Some((main, aside)) => format!("{} <small>({}</small>", escaped(main), escaped(aside)),
        None => escaped(sentence),
    }
}

fn list(title: &str, items: &[(Cell, String)]) -> String {
    let lines = |items: &[(Cell, String)]| {
        let lines = items.iter().map(|(own, text)| format!("<li>{}<span>{}</span></li>\n", mark(own), prose(text)));
        format!("<ul>\n{}</ul>\n", lines.format(""))
    };
    let heading = if title.is_empty() { String::new() } else { format!("<h2>{}</h2>\n", escaped(title)) };
    if items.len() <= OPEN_ITEMS + 2 {
        return heading + &lines(items);
    }
    let (open, folded) = items.split_at(OPEN_ITEMS);
    format!("{heading}{}<details><summary>Show more</summary>\n{}</details>\n", lines(open), lines(folded))
}

fn mark(Cell { text, tone }: &Cell) -> String {
    if text.is_empty() { String::new() } else { format!(r#"<b class="mark {}">{}</b>"#, class(*tone), escaped(text)) }
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Doubtful => "doubtful",
        Tone::Quiet => "quiet",
    }
}

/// What stands between backticks is set as code.
fn prose(text: &str) -> String {
    let text = escaped(text);
    if text.matches('`').count() % 2 == 1 {
        return text;
    }
    let parts = text.split('`').zip([("", ""), ("<code>", "</code>")].into_iter().cycle());
    parts.flat_map(|(part, (open, close))| [open, part, close]).collect()
}

fn escaped(text: &str) -> String {
    abridged(&printable(text), LONGEST_SENTENCE).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
