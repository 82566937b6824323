//! Ends a task: SIGTERM, the grace time, then SIGKILL until nothing is left.

use std::time::Duration;

use fleet_proto::{Cause, Ended};
use rustix::process::Signal;
use tokio::time::Instant;

use super::processes;

/// How long SIGKILL may take. A process that unmaps a large GPU allocation needs seconds.
const KILL_TIME: Duration = Duration::from_secs(15);
const KILL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Ending {
    started: Instant,
    grace: Duration,
    /// The first cause stands.
    pub how: Option<Ended>,
    pub kill_at: Option<Instant>,
    give_up_at: Option<Instant>,
}

impl Ending {
    pub fn new(started: Instant, grace: Duration) -> Self {
        Self { started, grace, how: None, kill_at: None, give_up_at: None }
    }

    pub fn note(&mut self, how: Ended) {
        self.how.get_or_insert(Ended { elapsed_us: self.started.elapsed().as_micros() as u64, ..how });
    }

    pub fn stop(&mut self, cause: Cause, detail: &str) {
        self.note(Ended::because(cause, detail));
        self.terminate();
    }

    pub fn terminate(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + self.grace);
            for pid in processes::descendants() {
                processes::signal(pid, Signal::TERM);
                processes::signal(pid, Signal::CONT);
            }
        }
    }

    /// False once it is time to give up on the survivors.
    pub fn kill(&mut self) -> bool {
        let now = Instant::now();
        let survivors = processes::descendants();
        if now > *self.give_up_at.get_or_insert(now + KILL_TIME) {
            self.how.get_or_insert_default().survivors = survivors;
            return false;
        }
        survivors.into_iter().for_each(|pid| processes::signal(pid, Signal::KILL));
        self.kill_at = Some(now + KILL_INTERVAL);
        true
    }
}
