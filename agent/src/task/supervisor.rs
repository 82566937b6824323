//! The process that holds one task's deadline and journal.
//!
//! It is a child subreaper: whatever the task starts stays its descendant, through forks and
//! `setsid`, so having no children left proves that nothing survives.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fleet_proto::record::Kind;
use fleet_proto::{Cause, Empty, Ended, OUTPUT_LIMIT, TaskSpec};
use rustix::process::{Signal, WaitOptions, WaitStatus, getpid, set_child_subreaper, setsid, wait};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::mask::Mask;
use super::{BELL, DONE, Order, command, journal, listening, processes, read_assignment, read_order};

/// How long SIGKILL may take. A process that unmaps a large GPU allocation needs seconds.
const KILL_TIME: Duration = Duration::from_secs(15);
const KILL_INTERVAL: Duration = Duration::from_millis(50);
const CHUNK: usize = 64 << 10;

pub async fn supervise() -> Result<()> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let mut input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    rustix::io::ioctl_fionbio(io::stdout(), true)?;
    let cpus = sched_getaffinity(None)?;

    while let Ok((task, spec)) = read_assignment(&mut input).await {
        let is_clean = carry_out(&task, &spec, &mut input).await?;
        if !is_clean || sched_setaffinity(None, &cpus).and_then(|()| rustix::io::write(io::stdout(), &[DONE])).is_err()
        {
            break;
        }
    }
    Ok(())
}

/// False if something of the task may be left, or we were told to go.
async fn carry_out(task: &Path, spec: &TaskSpec, input: &mut pipe::Receiver) -> Result<bool> {
    let mut output = Output { journal: journal::Writer::open(task)?, kept: 0, dropped: 0 };
    // With a full disk nothing can be said in the journal, but the task must still end.
    let kill_all = |_: &_| processes::descendants().into_iter().for_each(|pid| processes::signal(pid, Signal::KILL));
    let mut ended = run(spec, task, input, &mut output).await.inspect_err(kill_all)?;
    // One that never started may lack a working engine, and has its own complaint.
    if let (Err(error), false) = (crate::container::remove(task), ended.cause() == Cause::NotStarted) {
        output.keep(Kind::Stderr(format!("\nits container may still be there: {error:#}\n").into()))?;
        ended.code = if ended.succeeded() { 1 } else { ended.code };
    }
    let is_clean = ended.survivors.is_empty() && !matches!(ended.cause(), Cause::Abandoned | Cause::NotStarted);
    output.journal.append(Kind::Ended(Ended { dropped_bytes: output.dropped, ..ended }))?;
    Ok(is_clean)
}

async fn run(spec: &TaskSpec, task: &Path, input: &mut pipe::Receiver, output: &mut Output) -> Result<Ended> {
    let mut child_exits = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    rustix::fs::mkfifoat(rustix::fs::CWD, task.join(BELL), rustix::fs::Mode::RWXU)?;
    let (mut bell, mut rings) = (pipe::OpenOptions::new().read_write(true).open_receiver(task.join(BELL))?, [0; 64]);
    let start = |mut command: std::process::Command| Ok((command.spawn()?, command::secrets(spec, &command)));
    let (mut child, secrets) = match command::build(spec, task).and_then(start) {
        Ok(started) => started,
        Err(error) => {
            let program = spec.argv.first().map_or("", String::as_str);
            return Ok(Ended::because(Cause::NotStarted, format!("cannot run {program}: {error:#}")));
        }
    };
    let mut stdout = Source::new(child.stdout.take().expect("piped").into(), Kind::Stdout, &secrets)?;
    let mut stderr = Source::new(child.stderr.take().expect("piped").into(), Kind::Stderr, &secrets)?;

    let started = Instant::now();
    let after = |from: Instant, ms: u64| from.checked_add(Duration::from_millis(ms)).filter(|_| ms > 0);
    let mut last_output = started;
    let mut port_check = spec.watch_port.map(|_| started);
    let mut daemon_lives = true;
    let mut ending =
        Ending { started, grace: Duration::from_millis(spec.grace_ms), how: None, kill_at: None, give_up_at: None };

    loop {
        let running = ending.how.is_none();
        tokio::select! {
            Some(record) = stdout.read() => { last_output = Instant::now(); output.keep(record)? }
            Some(record) = stderr.read() => { last_output = Instant::now(); output.keep(record)? }
            _ = child_exits.recv() => {
                let (leader, children_remain) = reap(child.id());
                if let Some(status) = leader {
                    ending.note(match status.terminating_signal() {
                        Some(signal) => Ended { code: signal, ..Ended::because(Cause::Signalled, "") },
                        None => Ended { code: status.exit_status().unwrap_or(-1), ..Ended::because(Cause::Exited, "") },
                    });
                }
                if !children_remain {
                    break;
                }
                if leader.is_some() {
                    ending.terminate();
                }
            }
            order = read_order(input), if daemon_lives => match order {
                Order::Cancel => ending.stop(Cause::Cancelled, ""),
                Order::Kill => {
                    ending.stop(Cause::Cancelled, "");
                    ending.kill_at = Some(Instant::now());
                }
                Order::Abandon => {
                    daemon_lives = false;
                    ending.stop(Cause::Abandoned, "the agent stopped");
                }
            },
            _ = bell.read(&mut rings) => announce(),
            _ = terminate.recv() => ending.stop(Cause::Abandoned, "its supervisor was told to stop"),
            () = at(after(started, spec.timeout_ms)), if running => ending.stop(Cause::TimedOut, ""),
            () = at(after(last_output, spec.idle_timeout_ms)), if running => ending.stop(Cause::Idle, ""),
            () = at(port_check), if running => {
                // Quick at first, and gentle with a server that takes its time.
                port_check = Some(Instant::now() + (started.elapsed() / 8).min(Duration::from_millis(100)));
                if spec.watch_port.is_some_and(|port| listening::is_bound(port as u16)) {
                    port_check = None;
                    output.record(Kind::Listening(Empty {}))?;
                }
            }
            () = at(ending.kill_at) => if !ending.kill() { break },
        }
    }
    for source in [stdout, stderr] {
        source.drain(output)?;
    }
    Ok(ending.how.unwrap_or_default())
}

async fn at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}

/// Collects dead children. Gives the leader's status if it was one, and whether any child remains.
fn reap(leader: u32) -> (Option<WaitStatus>, bool) {
    let mut leader_status = None;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid.as_raw_pid() as u32 == leader => leader_status = Some(status),
            Ok(Some(_)) => {}
            Ok(None) => return (leader_status, true),
            Err(_) => return (leader_status, false),
        }
    }
}

/// SIGTERM, the grace time, then SIGKILL until nothing is left.
struct Ending {
    started: Instant,
    grace: Duration,
    /// The first cause stands.
    how: Option<Ended>,
    kill_at: Option<Instant>,
    give_up_at: Option<Instant>,
}

impl Ending {
    fn note(&mut self, how: Ended) {
        self.how.get_or_insert(Ended { elapsed_us: self.started.elapsed().as_micros() as u64, ..how });
    }

    fn stop(&mut self, cause: Cause, detail: &str) {
        self.note(Ended::because(cause, detail));
        self.terminate();
    }

    fn terminate(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + self.grace);
            for pid in processes::descendants() {
                processes::signal(pid, Signal::TERM);
                processes::signal(pid, Signal::CONT);
            }
        }
    }

    /// False once it is time to give up on the survivors.
    fn kill(&mut self) -> bool {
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

/// One of the task's output pipes.
struct Source {
    pipe: Option<pipe::Receiver>,
    buffer: Vec<u8>,
    mask: Mask,
    record: fn(Vec<u8>) -> Kind,
}

impl Source {
    fn new(pipe: OwnedFd, record: fn(Vec<u8>) -> Kind, secrets: &[String]) -> io::Result<Self> {
        Ok(Self {
            pipe: Some(pipe::Receiver::from_owned_fd(pipe)?),
            buffer: vec![0; CHUNK],
            mask: Mask::new(secrets),
            record,
        })
    }

    async fn read(&mut self) -> Option<Kind> {
        match self.pipe.as_mut()?.read(&mut self.buffer).await {
            Ok(count @ 1..) => Some((self.record)(self.mask.pass(&self.buffer[..count]))),
            _ => {
                self.pipe = None;
                None
            }
        }
    }

    /// Takes what is in the pipe now. End of file may never come, if a stranger was handed its other end.
    fn drain(mut self, output: &mut Output) -> io::Result<()> {
        let mut left = self.pipe.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread)? as usize;
        while let Some(pipe) = self.pipe.as_ref().filter(|_| left > 0)
            && let Ok(count @ 1..) = rustix::io::read(pipe, &mut self.buffer[..])
        {
            left = left.saturating_sub(count);
            output.keep((self.record)(self.mask.pass(&self.buffer[..count])))?;
        }
        output.keep((self.record)(self.mask.finish()))
    }
}

struct Output {
    journal: journal::Writer,
    kept: u64,
    dropped: u64,
}

impl Output {
    fn keep(&mut self, mut record: Kind) -> io::Result<()> {
        if let Kind::Stdout(bytes) | Kind::Stderr(bytes) = &mut record {
            let room = (OUTPUT_LIMIT - self.kept).min(bytes.len() as u64);
            self.dropped += bytes.len() as u64 - room;
            self.kept += room;
            bytes.truncate(room as usize);
            if bytes.is_empty() {
                return Ok(());
            }
        }
        self.record(record)
    }

    fn record(&mut self, record: Kind) -> io::Result<()> {
        self.journal.append(record)?;
        announce();
        Ok(())
    }
}

/// A full pipe has news in it already, and a closed one has no listener.
fn announce() {
    let _ = rustix::io::write(io::stdout(), b".");
}
