//! What a comparison says of one row.

use serde::Serialize;

use crate::event::Better;

/// A report in whose noise a loss of this size could hide is not conclusive.
pub(crate) fn serious_loss(threshold: f64) -> f64 {
    3.0 * threshold
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowVerdict {
    Worse,
    Better,
    Same,
    #[default]
    Inconclusive,
    Missing,
    NotJudged,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Estimate {
    pub base: Option<f64>,
    pub value: Option<f64>,
    pub change: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub verdict: RowVerdict,
    pub base_samples: usize,
    pub samples: usize,
    /// Wild samples, which the other fields leave out.
    pub set_aside: usize,
    /// Of an inconclusive row: about how many more would settle it, if its figures stay as they are.
    pub more_repeats: Option<u32>,
}

impl RowVerdict {
    /// Those of judged rows, in the order in which a reader should see them.
    pub(crate) const BY_URGENCY: [Self; 5] = [Self::Worse, Self::Missing, Self::Better, Self::Inconclusive, Self::Same];

    pub(crate) fn has_moved(self) -> bool {
        matches!(self, Self::Worse | Self::Better | Self::Missing)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
            Self::Missing => "missing",
            Self::NotJudged => "not judged",
        }
    }
}

impl Estimate {
    /// Whether the row is inconclusive, and its interval reaches a serious loss.
    pub fn could_hide_loss(&self, better: Better, threshold: f64) -> bool {
        let worst = if better == Better::Higher { self.ci_low.map(|low| -low) } else { self.ci_high };
        self.verdict == RowVerdict::Inconclusive && worst.is_none_or(|worst| worst >= serious_loss(threshold))
    }
}
