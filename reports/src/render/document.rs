//! A report's words and tables, in no format yet. All text here is plain, and each format escapes it.

use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Doubtful,
    Quiet,
}

#[derive(Clone, Default, Serialize)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

impl Tone {
    pub fn on(self, text: impl Into<String>) -> Cell {
        Cell { text: text.into(), tone: self }
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.on(text)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    Verdict {
        word: Cell,
        sentence: String,
    },
    Text(String),
    /// Each item has a short mark, such as `fail`, or an empty one.
    List {
        title: String,
        items: Vec<(Cell, String)>,
    },
    Table(Sheet),
    /// What the marks in the tables above it mean.
    Legend(String),
}

#[derive(Default, Serialize)]
pub struct Sheet {
    pub title: String,
    pub subtitle: String,
    /// One that starts with `>` is of a column of numbers.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// What the marks `[1]`, `[2]` in its cells refer to.
    pub footnotes: Vec<String>,
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It is the answer, or a part of it.
    #[default]
    Answer,
    /// Figures of which some moved.
    Moved,
    Figures,
    Build,
}

impl Sheet {
    /// Those that hold anything.
    pub fn columns(&self) -> Vec<usize> {
        (0..self.headings.len()).filter(|&column| self.rows.iter().any(|row| !row[column].text.is_empty())).collect()
    }
}
