//! The command and the output of each build and launch that did not pass.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::budget::{Budget, Kept, abridged};
use crate::event::{BuildRecord, Outcome, TaskRecord};
use crate::render::document::{Cell, Tone};
use crate::run::{Attempt, Run};
use crate::store::{Logs, Store, Stream};
use crate::text::{printable, titled};

/// The bytes that one failure's texts share. Many failures get less each.
const LEAST_ROOM: usize = 4_000;
const MOST_ROOM: usize = 64_000;
/// Of a launch on a large group. Those that did not end as the rest did come first.
const MOST_TASKS: usize = 8;

#[derive(Serialize)]
pub struct Failure {
    word: Cell,
    title: String,
    reason: String,
    /// Each has a heading.
    texts: Vec<(String, String)>,
    /// Where the whole of it is.
    source: String,
}

enum Cause<'a> {
    Build(&'a BuildRecord),
    Launch(&'a Attempt),
}

pub fn gather(runs: &[&Run], store: &Store, budget: &mut Budget) -> Kept<Failure> {
    let mut causes = Vec::new();
    let mut seen: HashMap<_, usize> = HashMap::new();
    for run in runs {
        causes
            .extend(run.builds.iter().filter(|build| build.error.is_some()).map(|build| (0, run, Cause::Build(build))));
        let has_failed = |attempt: &&Attempt| {
            matches!(attempt.outcome(), Some(Outcome::Failed | Outcome::Incomplete | Outcome::Lost))
        };
        for attempt in run.launches().filter(has_failed) {
            let times = seen.entry((&attempt.launch.benchmark, attempt.reason())).or_default();
            *times += 1;
            causes.push((*times, run, Cause::Launch(attempt)));
        }
    }
    // One of each kind comes before the second of any.
    causes.sort_by_key(|(times, ..)| *times);
    let room = (budget.left() / 2 / causes.len().max(1)).clamp(LEAST_ROOM, MOST_ROOM);
    budget.keep(causes.into_iter().map(|(_, run, cause)| {
        let (id, logs) = (&run.manifest.id, store.logs(&run.manifest.id));
        let mut failure = match cause {
            Cause::Build(build) => of_build(build, id, &logs),
            Cause::Launch(attempt) => of_launch(attempt, id, &logs),
        };
        failure.texts.retain(|(_, text)| !text.trim().is_empty());
        let each = (room / failure.texts.len().max(1)).max(LEAST_ROOM / 4);
        failure.texts.iter_mut().for_each(|(_, text)| *text = abridged(printable(text).trim_end(), each));
        Failure {
            title: printable(&failure.title),
            reason: abridged(&printable(&failure.reason), LEAST_ROOM),
            ..failure
        }
    }))
}

/// A log that cannot be read is no reason to withhold the report.
fn or_why(log: Result<String>) -> String {
    log.unwrap_or_else(|error| format!("[{error:#}]"))
}

fn of_build(build: &BuildRecord, run: &str, logs: &Logs) -> Failure {
    let what = titled(&build.stack, build.variants.iter().map(String::as_str));
    let host = build.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    Failure {
        word: Tone::Bad.on("failed"),
        title: format!("build of {what}{host}"),
        reason: build.error.clone().unwrap_or_default(),
        texts: vec![("Log".to_owned(), or_why(logs.read_build(&build.key)))],
        source: format!("runs/{run}/{}", Logs::build_log_name(&build.key)),
    }
}

fn of_launch(attempt: &Attempt, run: &str, logs: &Logs) -> Failure {
    let (launch, outcome) = (&attempt.launch, attempt.outcome().unwrap_or_default());
    let tasks = attempt.result.as_ref().map_or(&[][..], |result| &result.tasks);
    let endings = tasks.iter().counts_by(|task| &task.ending);
    let mut texts = Vec::new();
    for task in tasks.iter().sorted_by_key(|task| endings[&task.ending]).take(MOST_TASKS) {
        let who = if tasks.len() > 1 { format!(" of {} on {}", task.role, task.host) } else { String::new() };
        let dropped = if task.dropped_bytes > 0 {
            format!(", {} bytes of output not stored", task.dropped_bytes)
        } else {
            String::new()
        };
        texts.push((format!("Command{who} ({}{dropped})", task.ending), command(task)));
        for (name, stream) in [("Output", Stream::Stdout), ("Errors", Stream::Stderr)] {
            texts.push((format!("{name}{who}"), or_why(logs.read(launch, &task.role, stream))));
        }
    }
    if tasks.len() > MOST_TASKS {
        texts.push(("Other tasks".to_owned(), format!("[… {} left out …]", tasks.len() - MOST_TASKS)));
    }
    let what = titled(&launch.benchmark, [launch.variant.as_str()]);
    Failure {
        word: if outcome == Outcome::Failed { Tone::Bad } else { Tone::Doubtful }.on(outcome.as_str()),
        title: format!("{what} on {}, launch {}", launch.place, launch.launch),
        reason: attempt.reason().to_owned(),
        texts,
        source: format!("fleetctl logs {run} --failed"),
    }
}

fn command(task: &TaskRecord) -> String {
    let variables = task.env.iter().map(|(name, value)| match value {
        Some(value) => format!("# {name}={value}\n"),
        None => format!("# {name} is unset\n"),
    });
    variables.chain([task.command.clone()]).collect()
}
