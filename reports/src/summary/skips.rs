//! What a run left out for a harmless reason.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::hostlist::{compress, fold};
use crate::run::Run;

/// Benchmarks that the same hosts skipped for the same reason share a line.
pub fn lines(run: &Run) -> Vec<String> {
    let skips = run.skipped.iter().map(|skip| (skip.host.as_str(), (&skip.benchmark, &skip.reason)));
    let mut by_cause: IndexMap<_, Vec<&str>> = IndexMap::new();
    for ((benchmark, reason), hosts) in fold(skips) {
        by_cause.entry((compress(&hosts), reason)).or_default().push(benchmark);
    }
    let is_unused =
        |name: &&String| !run.methods.is_empty() && run.methods.iter().all(|method| method.benchmark != **name);
    let unused = Some(run.manifest.benchmarks.iter().filter(is_unused).join(", ")).filter(|names| !names.is_empty());
    let lines =
        by_cause.iter().map(|((hosts, reason), benchmarks)| format!("{} on {hosts}: {reason}", benchmarks.join(", ")));
    lines.chain(unused.map(|names| format!("{names}: `when` holds on no host"))).collect()
}
