//! From the results of pairs to the one part that explains them.
//!
//! `trials` says which pairs did badly, `causes` says why, and `search` says what a scan should try
//! to tell the remaining suspects apart.

mod causes;
mod expectations;
mod search;
#[cfg(test)]
mod tests;
mod trials;
mod wording;

use crate::finding::Finding;
use crate::run::{Attempt, Run};
pub use search::{Candidate, next_rounds};
pub use trials::End;

/// Of a scan. A fabric that is still unexplained by then is ambiguous.
pub const MAX_FOLLOW_UPS: u32 = 5;

pub fn findings(run: &Run, launches: &[&Attempt]) -> Vec<Finding> {
    let fabrics = trials::fabrics(run, launches.iter().copied());
    let localised = fabrics.iter().flat_map(wording::findings);
    localised.chain(expectations::findings(launches)).map(|finding| run.identify(finding)).collect()
}
