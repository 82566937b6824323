//! Measured values: each with its names, or packed as bare numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub metric: String,
    pub case: String,
    pub size_bytes: Option<u64>,
    pub value: f64,
    pub unit: String,
    pub better: Better,
    /// The step of the last digit that the tool printed, in `unit`.
    pub resolution: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
    /// Shown, and never judged.
    None,
}

impl Better {
    pub const ALL: [Self; 3] = [Self::Higher, Self::Lower, Self::None];

    /// What turns a change into a gain.
    pub fn sign(self) -> f64 {
        match self {
            Self::Higher => 1.0,
            Self::Lower => -1.0,
            Self::None => 0.0,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::None => "none",
        }
    }
}

/// A figure that thousands of imported hosts have, named once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub benchmark: String,
    pub metric: String,
    pub device: String,
    pub better: Better,
}

/// Values for some of the run's columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Packed {
    spans: Vec<Range<u32>>,
    values: Vec<f64>,
}

impl Packed {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        self.spans.iter().cloned().flatten().map(|column| column as usize).zip(self.values.iter().copied())
    }
}

impl FromIterator<(usize, f64)> for Packed {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(cells: I) -> Self {
        let mut packed = Self::default();
        for (column, value) in cells {
            let column = column as u32;
            match packed.spans.last_mut().filter(|span| span.end == column) {
                Some(span) => span.end += 1,
                None => packed.spans.push(column..column + 1),
            }
            packed.values.push(value);
        }
        packed
    }
}
