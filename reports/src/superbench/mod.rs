//! SuperBench's files: results, baselines and rules. `import::superbench` reads the results.

mod criteria;
pub(crate) mod names;
mod rules;
mod wide;

pub use rules::{Rule, Violations, diagnose};
pub use wide::export;
