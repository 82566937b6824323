//! The report on one run.

use console::style;
use itertools::Itertools;

use super::{Table, findings, item, tables, verdict_line};
use crate::event::BuildRecord;
use crate::summary::{Row, Summary};
use crate::text::{count, printable};
use crate::units::{format_seconds, format_value};

pub fn summary(summary: &Summary) -> String {
    outcome(summary) + &figures(&summary.rows.iter().collect_vec())
}

pub fn figures(rows: &[&Row]) -> String {
    let cells = |row: &Row| {
        [row.median, row.min, row.max].map(format_value).into_iter().chain([row.samples.to_string()]).collect()
    };
    tables(rows, |row| (&row.key, &row.notes), &[">median", ">min", ">max", ">samples"], cells)
}

/// The verdict and its reasons, without the figures.
pub fn outcome(summary: &Summary) -> String {
    let time = summary.seconds.map(|seconds| format!(" in {}", format_seconds(seconds))).unwrap_or_default();
    let sentence = match summary.launches {
        0 => format!("no launches on {}{time}", count(summary.hosts, "host")),
        all => {
            format!("{} of {} passed on {}{time}", summary.passed, count(all, "launch"), count(summary.hosts, "host"))
        }
    };
    let label = summary.label.as_ref().map(|label| format!(", label {label}")).unwrap_or_default();

    let mut out = verdict_line(summary.verdict, &sentence);
    out += &item("", &format!("Run {} of {}{label}", summary.run, summary.plan));
    if summary.carried_over > 0 {
        out +=
            &item("", &format!("{} carried over from the run that it retries", count(summary.carried_over, "launch")));
    }
    out += &findings(&summary.findings);
    out.extend(summary.skipped.iter().map(|skip| item(&format!("  {}  ", style("skip").dim()), skip)));
    if summary.passed < summary.launches && summary.findings.iter().any(|finding| finding.benchmark.is_some()) {
        out += &format!("See their output with `fleetctl logs {} --failed`.\n", summary.run);
    }
    out + &builds(&summary.builds)
}

/// For each stack, its variants by its steps.
fn builds(builds: &[BuildRecord]) -> String {
    let (made, cached): (Vec<_>, Vec<_>) = builds
        .iter()
        .map(|build| &build.stack)
        .unique()
        .partition(|stack| builds.iter().any(|build| build.stack == **stack && build.host.is_some()));
    let mut out = if cached.is_empty() { String::new() } else { item("From the cache: ", &cached.iter().join(", ")) };
    for stack in made {
        let builds =
            builds.iter().filter(|build| build.stack == *stack).sorted_by_key(|build| &build.variants).collect_vec();
        let steps = builds.iter().flat_map(|build| &build.steps).map(|step| &step.name).unique().collect_vec();
        let mut table = Table::new(
            ["variant".to_owned(), "host".to_owned()]
                .into_iter()
                .chain(steps.iter().map(|step| format!(">{}", printable(step)))),
        );
        for build in builds {
            let cell = |name: &&String| match build.steps.iter().position(|step| step.name == **name) {
                Some(last) if build.error.is_some() && last + 1 == build.steps.len() => {
                    style("failed").red().to_string()
                }
                step => step.map(|step| format_seconds(build.steps[step].seconds)).unwrap_or_default(),
            };
            let variant =
                if let [only] = &build.variants[..] { printable(only) } else { count(build.variants.len(), "variant") };
            table.row(
                [variant, build.host.clone().unwrap_or_else(|| "cached".to_owned())]
                    .into_iter()
                    .chain(steps.iter().map(cell)),
            );
        }
        out += &format!("\n{}\n{}", style(format!("build: {}", printable(stack))).bold(), table.render("  "));
    }
    out
}
