//! Everything that failed or went unmeasured in a run, with one finding for each cause.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::diagnose::Baseline;
use crate::event::{BuildRecord, Omission, Outcome, Place, Variant};
use crate::finding::{Finding, Kind, Severity};
use crate::run::{Attempt, Run, State};
use crate::text::count;
use crate::{diagnose, hostlist};

pub fn findings(run: &Run) -> Vec<Finding> {
    findings_against(run, None)
}

pub fn findings_against(run: &Run, baseline: Option<&Baseline>) -> Vec<Finding> {
    let mut found = findings_within(run, &|_| true);
    found.extend(diagnose::parts(run, baseline, &found));
    found
}

/// The findings that bear on some variants only, worst first. A part that merely differs from its like is not
/// among them, since a comparison holds each part against itself.
pub fn findings_within(run: &Run, wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    let launches = run.launches().filter(|attempt| wanted(&attempt.launch.variant)).collect_vec();
    let mut found = run.checks.clone();
    found.extend(failed_builds(run, wanted));
    found.extend(crate::telemetry::findings(run, &launches));
    found.extend(diagnose::findings(run, &launches));
    found.extend(failures(&launches).into_iter().map(|finding| run.identify(finding)));
    found.extend(
        run.lost.iter().map(|lost| Finding::incomplete(format!("{} {}", lost.host, lost.reason)).on_host(&lost.host)),
    );
    found.extend(missing_stacks(run, wanted));
    let unmeasured = run.unmeasured.iter().filter(|omission| wanted(&omission.variant));
    found.extend(grouped(unmeasured).map(|(hosts, what, reason)| {
        let message = format!("{what} was not measured on {}: {reason}", hostlist::compress(&hosts));
        Finding::incomplete(message).on_sole_host(&hosts)
    }));
    match run.state {
        State::Finished => {}
        State::Running => found.push(Finding::incomplete("the run is still going".to_owned())),
        State::Interrupted => found.push(Finding::incomplete("the run was interrupted".to_owned())),
        State::Unfinished => {
            found.push(Finding::incomplete("the run's controller ended before the run did".to_owned()))
        }
    }
    let cut_short = launches.iter().filter(|attempt| attempt.outcome() == Some(Outcome::Incomplete));
    found.extend(
        cut_short.map(|attempt| Finding::incomplete(format!("{}: {}", attempt.launch.benchmark, attempt.reason()))),
    );
    // What follows is the safety net: if a cause is on the list, it explains these too.
    if found.iter().all(|finding| finding.severity != Severity::Incomplete) {
        found.extend(gaps(run, &launches, wanted));
    }
    found.extend(second_attempts(run, wanted));
    found.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    found
}

/// A benchmark's name, with its variants where there is a matrix.
pub(crate) fn titled<'a>(benchmark: &str, variants: impl Iterator<Item = &'a str>) -> String {
    let variants = variants.filter(|variant| !variant.is_empty()).unique().join("; ");
    if variants.is_empty() { benchmark.to_owned() } else { format!("{benchmark} ({variants})") }
}

fn failures(launches: &[&Attempt]) -> Vec<Finding> {
    let mut by_benchmark: IndexMap<&str, IndexMap<&Place, Vec<&Attempt>>> = IndexMap::new();
    for attempt in launches.iter().filter(|attempt| !attempt.launch.localised) {
        by_benchmark
            .entry(&attempt.launch.benchmark)
            .or_default()
            .entry(&attempt.launch.place)
            .or_default()
            .push(attempt);
    }
    let failed = |attempt: &&Attempt| attempt.outcome() == Some(Outcome::Failed);
    let finding = |attempts: &[&Attempt], place: &str| {
        let failures = attempts.iter().copied().filter(failed).collect_vec();
        let first = failures.first()?;
        let what = titled(&first.launch.benchmark, failures.iter().map(|attempt| attempt.launch.variant.as_str()));
        let message = format!(
            "{what} failed {place}, in {} of {}: {}",
            failures.len(),
            count(attempts.len(), "launch"),
            first.reason()
        );
        Some(Finding { benchmark: Some(first.launch.benchmark.clone()), message, ..Finding::default() })
    };

    let mut found = Vec::new();
    for places in by_benchmark.values() {
        // The same variants failing everywhere point at the set-up, not at a host.
        let failing_variants = |attempts: &Vec<&Attempt>| {
            attempts
                .iter()
                .copied()
                .filter(failed)
                .map(|attempt| attempt.launch.variant.clone())
                .collect::<BTreeSet<_>>()
        };
        if places.len() > 1 && places.values().map(failing_variants).all_equal() {
            found.extend(finding(&places.values().flatten().copied().collect_vec(), "everywhere"));
            continue;
        }
        for (place, attempts) in places {
            found.extend(finding(attempts, &format!("on {place}")).map(|finding| located(finding, place)));
        }
    }
    found
}

pub(crate) fn located(finding: Finding, place: &Place) -> Finding {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let kind = if place.peer.is_empty() { Kind::Host } else { Kind::Link };
    Finding { kind, host: given(&place.host), device: given(&place.device), peer: given(&place.peer), ..finding }
}

fn failed_builds(run: &Run, wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    let finding = |build: &BuildRecord| {
        let (what, host) = (
            titled(&build.stack, build.variants.iter().map(String::as_str)),
            build.host.as_deref().unwrap_or_default(),
        );
        let step = build.steps.last().map(|step| format!(" in step {}", step.name)).unwrap_or_default();
        let log = build
            .log
            .as_ref()
            .map(|log| format!(" Its log is runs/{}/{log} in the store.", run.manifest.id))
            .unwrap_or_default();
        Some(Finding {
            message: format!(
                "stack {what} failed{step} on {host}: {}.{log}",
                build.error.as_ref()?.trim_end_matches(['.', '…'])
            ),
            ..Finding::default()
        })
    };
    run.builds.iter().filter(|build| build.variants.iter().any(|variant| wanted(variant))).filter_map(finding).collect()
}

fn missing_stacks(run: &Run, wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    let mut hosts_by_problem: IndexMap<(&str, &str), Vec<&str>> = IndexMap::new();
    for stack in run.stacks.iter().filter(|stack| wanted(&stack.variant)) {
        if let Some(problem) = &stack.problem {
            hosts_by_problem.entry((&stack.name, problem)).or_default().push(&stack.host);
        }
    }
    let findings = hosts_by_problem.into_iter().map(|((stack, problem), hosts)| {
        let hosts = hosts.into_iter().unique().collect_vec();
        let message = format!("stack {stack} is not usable on {}: {problem}", hostlist::compress(&hosts));
        Finding::incomplete(message).on_sole_host(&hosts)
    });
    findings.collect()
}

/// Hosts, what they left out, and why.
fn grouped<'a>(omissions: impl Iterator<Item = &'a Omission>) -> impl Iterator<Item = (Vec<&'a str>, String, &'a str)> {
    let mut groups: IndexMap<(&str, &str), Vec<&Omission>> = IndexMap::new();
    for omission in omissions {
        groups.entry((&omission.benchmark, &omission.reason)).or_default().push(omission);
    }
    groups.into_iter().map(|((benchmark, reason), group)| {
        let hosts = group.iter().map(|omission| omission.host.as_str()).unique().collect();
        (hosts, titled(benchmark, group.iter().map(|omission| omission.variant.as_str())), reason)
    })
}

fn gaps(run: &Run, launches: &[&Attempt], wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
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

/// A launch that had to be tried again lost nothing, but its host deserves a look.
fn second_attempts(run: &Run, wanted: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    let retried = run.attempts.iter().filter(|((launch, attempt), first)| {
        first.outcome() == Some(Outcome::Lost)
            && wanted(&first.launch.variant)
            && run.attempts.contains_key(&(*launch, attempt + 1))
    });
    let warnings = retried.map(|(_, first)| {
        let message = format!("{} was launched again: {}", first.launch.benchmark, first.reason());
        Finding { severity: Severity::Warn, message, ..Finding::default() }.on_sole_host(first.lost_on().as_slice())
    });
    warnings.unique_by(|finding| finding.message.clone()).collect()
}

pub fn skips(run: &Run) -> Vec<String> {
    let mut by_cause: IndexMap<(String, &str), Vec<&str>> = IndexMap::new();
    let skipped = run.skipped.iter().into_group_map_by(|omission| (&omission.benchmark, &omission.reason));
    for ((benchmark, reason), omissions) in run
        .skipped
        .iter()
        .map(|omission| (&omission.benchmark, &omission.reason))
        .unique()
        .map(|key| (key, &skipped[&key]))
    {
        let hosts = hostlist::compress(&omissions.iter().map(|omission| &omission.host).collect_vec());
        by_cause.entry((hosts, reason)).or_default().push(benchmark);
    }
    let is_unused =
        |name: &&String| !run.methods.is_empty() && run.methods.iter().all(|method| method.benchmark != **name);
    let unused = Some(run.manifest.benchmarks.iter().filter(is_unused).join(", ")).filter(|names| !names.is_empty());
    let lines =
        by_cause.iter().map(|((hosts, reason), benchmarks)| format!("{} on {hosts}: {reason}", benchmarks.join(", ")));
    lines.chain(unused.map(|names| format!("{names}: `when` holds on no host"))).collect()
}
