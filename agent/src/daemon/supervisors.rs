//! Starts supervisors and talks to them. One that is done may take its run's next task, since starting a
//! process costs more than all else that a short task does.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::{mpsc, watch};

use crate::task::{DONE, Order};

/// For a run whose controller has gone without closing it.
const IDLE_LIFE: Duration = Duration::from_secs(20);

pub struct Supervisor(Child);

#[derive(Clone, Default)]
pub struct Supervisors(Arc<Mutex<Vec<Idle>>>);

struct Idle {
    supervisor: Supervisor,
    /// The one that it has finished.
    task: Arc<Path>,
}

pub enum Parting {
    /// Nothing of its task is left.
    Idle(Supervisor),
    Exited,
    /// It did not finish its job.
    Died,
}

impl Supervisors {
    fn take(&self, wanted: impl Fn(&Idle) -> bool, most: usize) -> Vec<Supervisor> {
        let mut idle = self.0.lock().expect("no holder panics");
        idle.extract_if(.., |idle| wanted(idle)).take(most).map(|idle| idle.supervisor).collect()
    }

    pub fn hire(&self, task: &Path) -> Result<Supervisor> {
        while let Some(mut supervisor) = self.take(|idle| idle.task.parent() == task.parent(), 1).pop() {
            if matches!(supervisor.0.try_wait(), Ok(None)) {
                return Ok(supervisor);
            }
        }
        let mut command = tokio::process::Command::from(crate::own_command());
        command.arg("supervise").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
            .spawn()
            .map(Supervisor)
            .context("cannot start a supervisor (check this user's limits on processes and open files)")
    }

    pub fn keep(&self, supervisor: Supervisor, task: &Path) {
        let (supervisors, task) = (self.clone(), Arc::<Path>::from(task));
        self.0.lock().expect("no holder panics").push(Idle { supervisor, task: task.clone() });
        tokio::spawn(async move {
            tokio::time::sleep(IDLE_LIFE).await;
            supervisors.dismiss_below(&task).await;
        });
    }

    pub async fn dismiss_below(&self, folder: &Path) {
        for mut supervisor in self.take(|idle| idle.task.starts_with(folder), usize::MAX) {
            let _ = supervisor.0.kill().await;
        }
    }
}

impl Supervisor {
    /// Gives it a task, and passes orders to it and news from it until that is over.
    pub async fn attend(
        mut self,
        assignment: &[u8],
        mut orders: mpsc::UnboundedReceiver<Order>,
        announce: &watch::Sender<String>,
    ) -> Parting {
        let (input, news) = (self.0.stdin.as_mut().expect("piped"), self.0.stdout.as_mut().expect("piped"));
        let talk = async {
            input.write_all(assignment).await?;
            let mut scratch = [0; 256];
            loop {
                tokio::select! {
                    read = news.read(&mut scratch) => match scratch[..read?].last() {
                        None => return io::Result::Ok(false),
                        Some(&DONE) => return Ok(true),
                        Some(_) => announce.send_modify(|_| ()),
                    },
                    Some(order) = orders.recv() => input.write_u8(order as u8).await?,
                }
            }
        };
        if talk.await.unwrap_or(false) {
            return Parting::Idle(self);
        }
        let Ok(output) = self.0.wait_with_output().await else { return Parting::Died };
        if let Some(error) = String::from_utf8_lossy(&output.stderr).trim().strip_prefix("fleet-agent: ") {
            announce.send_replace(format!(
                "the agent cannot keep its journal: {error}; check the disk that holds its `dir`"
            ));
        }
        if output.status.success() { Parting::Exited } else { Parting::Died }
    }
}
