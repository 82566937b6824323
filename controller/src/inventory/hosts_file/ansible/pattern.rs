//! Ansible's host patterns: `n[01:50:2]-[a:f]:2222`.

use anyhow::{Context, Result, ensure};
use fleet_reports::hostlist::{self, MAX_HOSTS, MAX_NAME_BYTES};
use fleet_reports::text::excerpt;

use super::super::list::split_number;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The names, and the port that follows them.
pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<&str>)> {
    let (names, port) = split_number(pattern);
    let names = hostlist::product(names, MAX_HOSTS, range).and_then(|names| {
        let is_one_name = !names[0].contains(|letter: char| letter == ',' || letter.is_whitespace());
        ensure!(is_one_name && names[0].matches(':').count() != 1, "it is not HOST or HOST:PORT");
        Ok(names)
    });
    Ok((names.with_context(|| format!("`{}` is not a valid host pattern", excerpt(pattern)))?, port))
}

fn range(text: &str, room: usize) -> Result<Vec<String>> {
    const SHAPE: &str = "a range in an Ansible inventory is like [01:50], [a:f] or [1:9:2]";
    ensure!(text.len() <= MAX_NAME_BYTES, SHAPE);
    let (first, rest) = text.split_once(':').context(SHAPE)?;
    let (last, stride) = rest.split_once(':').unwrap_or((rest, "1"));
    let stride: usize = stride.parse().ok().filter(|stride| *stride > 0).context(SHAPE)?;
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let letters = letter(first).zip(letter(last));
    let numbers = || if first.is_empty() { Some(0) } else { first.parse().ok() }.zip(last.parse().ok());
    let (from, to) = letters.or_else(numbers).context(SHAPE)?;
    let width = if first.starts_with('0') { first.len() } else { 0 };
    ensure!(from <= to, "the range `{text}` runs backwards");
    ensure!(width <= 1 || width == last.len(), "both ends of the padded range `{text}` must have the same length");
    ensure!((to - from) / stride < room, "it names more than {MAX_HOSTS} hosts");
    let name =
        |place: usize| if letters.is_some() { LETTERS[place..=place].to_owned() } else { format!("{place:0width$}") };
    Ok((from..=to).step_by(stride).map(name).collect())
}
