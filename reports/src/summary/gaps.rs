//! The safety net: whatever was asked for and has no result, though no other finding says why.

use std::collections::HashSet;

use itertools::Itertools;

use crate::event::{Outcome, Variant};
use crate::finding::Finding;
use crate::run::{Attempt, Run};
use crate::text::titled;

pub fn findings(run: &Run, launches: &[&Attempt], wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    if run.builds.iter().any(|build| build.error.is_some()) {
        return Vec::new();
    }
    if run.manifest.benchmarks.is_empty() {
        let has_stack =
            |variant: &String| run.stacks.iter().any(|stack| stack.variant == *variant && stack.key.is_some());
        let bare =
            run.manifest.variants.iter().map(Variant::name).filter(|variant| wanted(variant) && !has_stack(variant));
        return bare
            .map(|variant| Finding::incomplete(format!("no stack applies to any host {variant}").trim().to_owned()))
            .collect();
    }
    if launches.is_empty() {
        return vec![Finding::incomplete(
            "nothing was measured: no benchmark could run on any of these hosts".to_owned(),
        )];
    }
    let mut messages = Vec::new();
    let ran: HashSet<(&str, &str)> =
        launches.iter().map(|attempt| (attempt.launch.benchmark.as_str(), attempt.launch.variant.as_str())).collect();
    let idle = run
        .methods
        .iter()
        .filter(|method| wanted(&method.variant) && !ran.contains(&(&method.benchmark, &method.variant)));
    for (benchmark, methods) in
        idle.into_group_map_by(|method| &method.benchmark).into_iter().sorted_by_key(|(name, _)| *name)
    {
        messages.push(format!(
            "{} ran on no host",
            titled(benchmark, methods.iter().map(|method| method.variant.as_str()))
        ));
    }
    let applies = |variant: &String| {
        run.methods.iter().any(|method| method.variant == *variant) || ran.iter().any(|(_, name)| name == variant)
    };
    let unused = run.manifest.variants.iter().map(Variant::name).filter(|variant| wanted(variant) && !applies(variant));
    messages.extend(unused.map(|variant| format!("no benchmark applies to the variant {variant}")));
    unfinished(launches).into_iter().chain(messages.into_iter().map(Finding::incomplete)).collect()
}

fn unfinished(launches: &[&Attempt]) -> Vec<Finding> {
    let is_settled = |attempt: &Attempt| matches!(attempt.outcome(), Some(Outcome::Passed | Outcome::Failed));
    let found = launches.iter().filter(|attempt| !is_settled(attempt)).map(|attempt| {
        let message =
            format!("{} did not finish on {}: {}", attempt.launch.benchmark, attempt.launch.place, attempt.reason());
        Finding::incomplete(message).on_sole_host(attempt.lost_on().as_slice())
    });
    found.unique_by(|finding| finding.message.clone()).collect()
}
