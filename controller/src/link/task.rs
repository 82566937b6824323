//! What all tasks have in common, whether they serve a launch, a build or `exec`.

use std::collections::BTreeMap;
use std::time::Duration;

use fleet_proto::env_change::Change;
use fleet_proto::{Cause, Empty, Ended, EnvChange, TaskSpec};
use fleet_reports::text::excerpt;
use humantime::format_duration;

/// Between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);

/// A variable without a value is unset.
pub fn environment(variables: &BTreeMap<String, Option<String>>) -> impl Iterator<Item = EnvChange> + use<> {
    let change = |(name, value): (String, Option<String>)| EnvChange {
        name,
        change: Some(value.map_or(Change::Unset(Empty {}), Change::Set)),
    };
    variables.clone().into_iter().map(change)
}

/// Completes a sentence that starts with the task.
pub fn describe_ending(ended: &Ended, spec: &TaskSpec) -> String {
    let time = |ms: u64| format_duration(Duration::from_millis(ms));
    match ended.cause() {
        Cause::Exited => format!("exited with status {}", ended.code),
        Cause::Signalled => format!("was killed by signal {}", ended.code),
        Cause::TimedOut => format!("timed out after {}", time(spec.timeout_ms)),
        Cause::Idle => format!("printed nothing for {}", time(spec.idle_timeout_ms)),
        Cause::Cancelled => "was stopped".to_owned(),
        Cause::NotStarted => format!("did not start: {}", excerpt(&ended.detail)),
        Cause::Abandoned => format!("was cut short: {}", excerpt(&ended.detail)),
    }
}
