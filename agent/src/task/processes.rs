//! Finds the processes that a task owns: by descent or by its mark, never by name.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Set to the task's folder in all that a task starts. It finds them if their supervisor is killed.
pub const TASK_MARK: &str = "FLEET_TASK";

fn table(details: ProcessRefreshKind) -> System {
    let mut system = System::new().expect("sysinfo supports Linux");
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
    system
}

/// Parents come before their children.
pub fn descendants() -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for (pid, process) in table(ProcessRefreshKind::nothing()).processes() {
        children.entry(process.parent().map_or(0, sysinfo::Pid::as_u32)).or_default().push(pid.as_u32());
    }
    let mut found = children.remove(&std::process::id()).unwrap_or_default();
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        found.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    found
}

pub fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        let _ = kill_process(pid, signal);
    }
}

/// Kills what remains of the tasks at or below `folder`.
pub fn kill_marked(folder: &Path) {
    let prefix = format!("{TASK_MARK}=");
    for (pid, process) in table(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always)).processes() {
        let mut marks = process.environ().iter().filter_map(|entry| entry.as_bytes().strip_prefix(prefix.as_bytes()));
        if pid.as_u32() != std::process::id()
            && marks.any(|task| Path::new(OsStr::from_bytes(task)).starts_with(folder))
        {
            signal(pid.as_u32(), Signal::KILL);
        }
    }
}
