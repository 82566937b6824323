//! Turns a task's spec into a command.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use fleet_proto::env_change::Change;
use fleet_proto::{EnvChange, TaskSpec};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::processes::{SUPERVISOR_PID, TASK_MARK};

pub fn build(spec: &TaskSpec, task: &Path) -> Result<Command> {
    let (program, arguments) = spec.argv.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    // A group of its own, so that a script's `kill 0` spares the supervisor.
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);

    if spec.in_home {
        command.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()));
    } else {
        let work = task.join("work");
        std::fs::create_dir(&work)?;
        command.current_dir(work);
    }

    command.env_remove("NOTIFY_SOCKET");
    change_env(&mut command, &spec.env);
    command
        .env(TASK_MARK, task)
        .env(SUPERVISOR_PID, std::process::id().to_string())
        .env("FLEET_AGENT", format!("/proc/{}/exe", std::process::id()));
    bind_to(&spec.cpus)?;
    Ok(command)
}

/// Binds this process, and so the command. Memory follows, since pages go where they are first touched.
fn bind_to(cpus: &str) -> Result<()> {
    let (allowed, mut chosen) = (sched_getaffinity(None)?, CpuSet::new());
    for range in cpus.split(',').filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let usable =
            (first.parse()?..=last.parse::<usize>()?.min(CpuSet::MAX_CPU - 1)).filter(|&cpu| allowed.is_set(cpu));
        usable.for_each(|cpu| chosen.set(cpu));
    }
    // An allocation may hold a GPU and none of the CPUs near it.
    if chosen.count() > 0 {
        sched_setaffinity(None, &chosen)?;
    }
    Ok(())
}

pub fn change_env(command: &mut Command, changes: &[EnvChange]) {
    for EnvChange { name, change } in changes {
        match change {
            Some(Change::Set(value)) => command.env(name, value),
            Some(Change::Prepend(first)) => {
                let value = prepended(first, current_value(command, name));
                command.env(name, value)
            }
            Some(Change::Unset(_)) | None => command.env_remove(name),
        };
    }
}

fn current_value(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(key, _)| *key == name) {
        Some((_, changed)) => changed.map(OsString::from),
        None => std::env::var_os(name),
    }
}

/// An empty entry in a search path means the working folder, so none is left behind.
fn prepended(first: &str, rest: Option<OsString>) -> OsString {
    let mut value = OsString::from(first);
    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
        value.push(":");
        value.push(rest);
    }
    value
}
