//! One column of a text table, found by its heading.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;

use super::{Incomplete, Number, Reading, cut_short};
use crate::{text, units};

/// Each regex but `title` matches a whole heading.
#[derive(Clone)]
pub struct Table {
    /// A group named `unit` gives the unit.
    pub column: Regex,
    pub size: Option<Regex>,
    /// `KB` in the size column means 1,024.
    pub binary_sizes: bool,
    pub case: Vec<(String, Regex)>,
    pub separator: Option<String>,
    /// The named groups of its last match above a table say what an imported table is of.
    pub title: Option<Regex>,
}

/// Headings hold single spaces.
static GAP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\s{2,}|\t").expect("valid"));

struct Header<'a> {
    width: usize,
    value: usize,
    size: Option<usize>,
    case: Vec<(&'a str, usize)>,
    unit: Option<String>,
    context: String,
    rows: usize,
}

impl Table {
    pub(super) fn read(&self, output: &str) -> Result<Vec<Reading>> {
        let mut titles = self.titles(output).into_iter().peekable();
        let (mut readings, mut header, mut offset, mut context) = (Vec::new(), None::<Header>, 0, String::new());
        for whole_line in output.split_inclusive('\n') {
            context = titles.peeking_take_while(|(start, _)| *start < offset).last().map_or(context, |(_, last)| last);
            offset += whole_line.len();
            let line = whole_line.trim();
            if let Some(next) = self.header(line, &context) {
                header.replace(next).map_or(Ok(()), Header::finish)?;
            } else if line.starts_with('#') || !line.contains(char::is_alphanumeric) {
                header.take_if(|header| header.rows > 0);
            } else if let Some(header) = &mut header
                && let Some(reading) = self.row(header, line)?
            {
                // Without its line end it may have lost digits.
                ensure!(whole_line.ends_with('\n'), cut_short(line));
                header.rows += 1;
                readings.push(reading);
            }
        }
        header.map_or(Ok(()), Header::finish)?;
        Ok(readings)
    }

    fn titles(&self, output: &str) -> Vec<(usize, String)> {
        let Some(title) = &self.title else { return Vec::new() };
        let context = |found: &regex::Captures| {
            let named = title.capture_names().flatten().filter_map(|name| Some((name, found.name(name)?.as_str())));
            named.map(|(name, words)| label(name, words)).join(",")
        };
        title.captures_iter(output).map(|found| (found.get(0).map_or(0, |all| all.start()), context(&found))).collect()
    }

    fn cells<'a>(&self, line: &'a str) -> Vec<&'a str> {
        match &self.separator {
            Some(separator) => line.split(separator.as_str()).map(str::trim).collect(),
            None => GAP.split(line).collect(),
        }
    }

    fn header(&self, line: &str, context: &str) -> Option<Header<'_>> {
        let headings = self.cells(line.trim_start_matches(['#', ' ']));
        let find = |pattern: &Regex| headings.iter().position(|heading| pattern.is_match(heading));
        let value = find(&self.column)?;
        let case: Vec<_> =
            self.case.iter().filter_map(|(name, pattern)| Some((name.as_str(), find(pattern)?))).collect();
        // A legend may name a column too.
        if case.is_empty() && !self.case.is_empty() {
            return None;
        }
        Some(Header {
            width: headings.len(),
            value,
            size: self.size.as_ref().and_then(find),
            case,
            unit: self.column.captures(headings[value])?.name("unit").map(|unit| unit.as_str().to_owned()),
            context: context.to_owned(),
            rows: 0,
        })
    }

    /// Nothing, for a log line among the rows.
    fn row(&self, header: &Header, line: &str) -> Result<Option<Reading>> {
        let is_number = |cell: &str| cell.parse::<f64>().is_ok();
        let mut cells = self.cells(line);
        if cells.len() != header.width && self.separator.is_none() {
            // A wide number leaves only one space before it.
            cells = line.split_whitespace().collect();
        }
        if cells.len() != header.width {
            if cells.iter().all(|cell| is_number(cell)) {
                bail!(Incomplete(format!("a row does not fit its header: {}", text::excerpt(line))));
            }
            return Ok(None);
        }
        let size_bytes = header.size.and_then(|column| self.size(cells[column]));
        let is_row = if header.size.is_some() { size_bytes.is_some() } else { is_number(cells[header.value]) };
        if !is_row {
            return Ok(None);
        }
        Ok(Some(Reading {
            number: Number::parse(cells[header.value])?,
            unit: header.unit.clone(),
            case: header.case.iter().map(|(name, column)| label(name, cells[*column])).join(","),
            context: header.context.clone(),
            size_bytes,
            ..Reading::default()
        }))
    }

    fn size(&self, cell: &str) -> Option<u64> {
        units::parse_size(if self.binary_sizes { cell.trim_end_matches('B') } else { cell })
    }
}

impl Header<'_> {
    fn finish(self) -> Result<()> {
        ensure!(self.rows > 0, Incomplete("a table has no rows".to_owned()));
        Ok(())
    }
}

fn label(name: &str, words: &str) -> String {
    let words = words.split([' ', ',', ':', '=']).filter(|word| !word.is_empty()).join("_");
    format!("{name}={}", words.to_lowercase())
}
