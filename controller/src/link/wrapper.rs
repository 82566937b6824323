//! A shell that a process of ours provides: this machine's, or a host's through srun, kubectl or the like.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::sync::RwLock;
use tokio::task::JoinHandle;

use crate::ssh::{Refused, Stream};

/// Each running process holds this for reading.
static RUNNING: RwLock<()> = RwLock::const_new(());
const EXIT_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Wrapper {
    /// What comes before the shell's name.
    pub words: Vec<String>,
    /// Variables that it must not inherit.
    pub without: Vec<OsString>,
}

impl Wrapper {
    /// Its standard streams, and what it will have written to standard error.
    pub async fn spawn(&self) -> Result<(Box<dyn Stream>, JoinHandle<Vec<u8>>)> {
        let mut words = self.words.iter().map(String::as_str).chain(["/bin/sh"]);
        let program = words.next().expect("there is the shell");
        let mut command = Command::new(program);
        for name in &self.without {
            command.env_remove(name);
        }
        // A group of its own: Ctrl-C is for the controller, which then ends the tasks in good order.
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let running = RUNNING.read().await;
        let mut child = command.kill_on_drop(true).spawn().context(Refused(format!("cannot run {program}")))?;
        let stream = tokio::io::join(child.stdout.take().expect("piped"), child.stdin.take().expect("piped"));
        let errors = tokio::spawn(async move {
            let output = child.wait_with_output().await;
            drop(running);
            output.map(|output| output.stderr).unwrap_or_default()
        });
        Ok((Box::new(stream), errors))
    }
}

/// They end when their connections do, and a private agent with them. Those that do not are killed with the runtime.
pub async fn await_wrappers() {
    let _ = tokio::time::timeout(EXIT_TIME, RUNNING.write()).await;
}
