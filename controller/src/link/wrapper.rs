//! A shell that a process of ours provides: this machine's, or a host's through srun, kubectl or the like.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::RwLock;
use tokio::task::JoinHandle;

use crate::ssh::{Refused, Stream};

/// Each running process holds this for reading.
static RUNNING: RwLock<()> = RwLock::const_new(());
const EXIT_TIME: Duration = Duration::from_secs(10);
const ERRORS_KEPT: usize = 64 << 10;

#[derive(Default)]
pub struct Wrapper {
    /// What comes before the shell's name.
    pub words: Vec<String>,
    /// Variables that it must not inherit.
    pub without: Vec<OsString>,
}

impl Wrapper {
    /// Its standard streams, and the end of what it will have written to standard error.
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
        let mut child =
            command.kill_on_drop(true).spawn().context(Refused(format!("cannot run {program} (is it in PATH?)")))?;
        let stream = tokio::io::join(child.stdout.take().expect("piped"), child.stdin.take().expect("piped"));
        let mut stderr = child.stderr.take().expect("piped");
        let errors = tokio::spawn(async move {
            let (mut errors, mut buffer) = (Vec::new(), [0; 4096]);
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                keep_end(&mut errors, &buffer[..count]);
            }
            let _ = child.wait().await;
            drop(running);
            errors
        });
        Ok((Box::new(stream), errors))
    }
}

/// A shell may last as long as a run and complain all the while. Only its last words are ever shown.
pub fn keep_end(errors: &mut Vec<u8>, more: &[u8]) {
    errors.drain(..errors.len().saturating_sub(ERRORS_KEPT));
    errors.extend_from_slice(more);
}

/// They end when their connections do, and a private agent with them. Those that do not are killed with the runtime.
pub async fn await_wrappers() {
    let _ = tokio::time::timeout(EXIT_TIME, RUNNING.write()).await;
}
