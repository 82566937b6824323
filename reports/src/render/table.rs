//! Aligned columns.

use console::{Alignment, measure_text_width, pad_str, style};
use itertools::Itertools;

pub struct Table {
    headings: Vec<(String, Alignment)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right.
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let heading = |text: &str| {
            text.strip_prefix('>')
                .map_or((text.to_owned(), Alignment::Left), |text| (text.to_owned(), Alignment::Right))
        };
        Self { headings: headings.into_iter().map(|text| heading(text.as_ref())).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().pad_using(self.headings.len(), |_| String::new()).collect());
    }

    /// Leaves out columns that are empty throughout.
    pub fn render(&self, indent: &str) -> String {
        let width = |column: usize| {
            self.rows.iter().map(|row| measure_text_width(&row[column])).max().filter(|&width| width > 0)
        };
        let columns = self.headings.iter().enumerate().filter_map(|(column, (heading, alignment))| {
            Some((column, width(column)?.max(measure_text_width(heading)), *alignment))
        });
        let columns = columns.collect_vec();
        let line = |cells: &[String]| {
            let padded = columns
                .iter()
                .map(|&(column, width, alignment)| pad_str(&cells[column], width, alignment, None))
                .join("  ");
            format!("{indent}{}\n", padded.trim_end())
        };
        let headings = self.headings.iter().map(|(heading, _)| style(heading).dim().to_string()).collect_vec();
        std::iter::once(&headings).chain(&self.rows).map(|cells| line(cells)).collect()
    }
}
