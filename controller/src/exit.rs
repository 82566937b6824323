//! Exit codes.

use fleet_reports::compare::{Comparison, RowVerdict};
use fleet_reports::finding::Verdict;
use fleet_reports::report::Report;

/// Of two, the later in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Pass,
    NoVerdict,
    Finding,
    Usage,
    Interrupted,
}

impl Exit {
    pub fn worst(exits: impl IntoIterator<Item = Self>) -> Self {
        exits.into_iter().max().unwrap_or(Self::Pass)
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Finding => 1,
            Self::Usage => 2,
            Self::NoVerdict => 3,
            Self::Interrupted => 130,
        }
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Finding,
            Verdict::Incomplete => Self::NoVerdict,
        }
    }
}

impl From<&Comparison> for Exit {
    fn from(comparison: &Comparison) -> Self {
        match comparison.verdict {
            RowVerdict::Worse => Self::Finding,
            _ if comparison.conclusive => Self::Pass,
            _ => Self::NoVerdict,
        }
    }
}

impl From<&Report> for Exit {
    fn from(report: &Report) -> Self {
        match report {
            Report::Run { summary, comparison, is_gate } => {
                let gate = comparison.as_ref().filter(|_| *is_gate).map(Self::from);
                Self::worst(gate.into_iter().chain([summary.verdict.into()]))
            }
            Report::Comparison(comparison) => comparison.into(),
            Report::Ranking(ranking) if ranking.conclusive => Self::Pass,
            Report::Ranking(_) => Self::NoVerdict,
            Report::History(history) => match history.verdict {
                RowVerdict::Worse => Self::Finding,
                RowVerdict::Better | RowVerdict::Same => Self::Pass,
                _ => Self::NoVerdict,
            },
        }
    }
}

/// Marks an error that came after work had started, and so is no fault of the input.
#[derive(Debug, thiserror::Error)]
#[error("the run could not go on")]
pub struct Aborted;
