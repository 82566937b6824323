//! Carries out one attempt at a launch, and judges it.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use fleet_proto::record::Kind;
use fleet_proto::{Cause, Ended, EnvChange, OUTPUT_LIMIT, env_change::Change};
use fleet_reports::event::{Figure, Launch, LaunchResult, Outcome, TaskRecord};
use fleet_reports::store::{Logs, Stream};
use fleet_reports::text::last_line;
use fleet_reports::units::format_size;
use futures::FutureExt;
use futures::future::FusedFuture;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::command::{Command, Job, Role, describe_ending};
use super::{Stage, telemetry};
use crate::link::{HostError, Link, Urgency};
use crate::plan::Readiness;

/// How long one end may take to finish by itself once the other has.
const LINGER: Duration = Duration::from_secs(1);
/// How much of a server's latest output is searched for its `ready` text.
const READY_WINDOW: usize = 64 << 10;

pub struct Finished {
    pub result: LaunchResult,
    /// Sites that can take no more launches, and why.
    pub lost: Vec<(usize, String)>,
}

struct Attempt<'a> {
    job: Job<'a>,
    launch: &'a Launch,
    links: &'a [Link],
    logs: &'a Logs,
    urgency: &'a watch::Receiver<Urgency>,
    /// The server listens.
    ready: Notify,
    /// In the order in which they ended, since the first failure is the cause.
    tasks: RefCell<Vec<Task>>,
    log_error: RefCell<Option<anyhow::Error>>,
}

struct Task {
    role: Role,
    command: Command,
    ended: Result<Ended, HostError>,
}

/// Fails only if the store does.
pub async fn run(job: Job<'_>, launch: &Launch, stage: &Stage<'_>) -> Result<Finished> {
    let Stage { links, logs, urgency, .. } = stage;
    let attempt = Attempt {
        job,
        launch,
        links,
        logs,
        urgency,
        ready: Notify::new(),
        tasks: RefCell::default(),
        log_error: RefCell::default(),
    };
    let executed = attempt.execute().await;
    if let Some(error) = attempt.log_error.take() {
        return Err(error);
    }
    let tasks = attempt.tasks.take();

    let mut lost = tasks
        .iter()
        .filter_map(|task| Some((job.site_of(task.role), task.ended.as_ref().err()?.to_string())))
        .collect_vec();
    if let Some(error) = executed.as_ref().err().and_then(|error| error.downcast_ref::<HostError>()) {
        lost.push((job.site_of(Role::Server), error.to_string()));
    }
    let ended = || tasks.iter().filter_map(|task| Some((task, task.ended.as_ref().ok()?)));
    let host_of = |task: &Task| &job.sites[job.site_of(task.role)].host.name;
    let abandoned = ended().find(|(_, ended)| ended.cause() == Cause::Abandoned);
    let interrupted = *urgency.borrow() > Urgency::CarryOn
        && (executed.is_err() || ended().any(|(_, ended)| ended.cause() == Cause::Cancelled));

    let (outcome, reason, figures) = if let Some((site, reason)) = lost.first() {
        (Outcome::Lost, Some(format!("{} {reason}", job.sites[*site].host.name)), Vec::new())
    } else if let Some((task, ended)) = abandoned {
        (
            Outcome::Lost,
            Some(format!("on {} it {}", host_of(task), describe_ending(ended, &task.command.spec))),
            Vec::new(),
        )
    } else if interrupted {
        (Outcome::Cancelled, None, Vec::new())
    } else {
        match attempt.judge(&tasks, executed) {
            Ok(figures) => (Outcome::Passed, None, figures),
            Err(error) => (Outcome::Failed, Some(format!("{error:#}")), Vec::new()),
        }
    };
    for (task, ended) in ended().filter(|(_, ended)| !ended.survivors.is_empty()) {
        lost.push((
            job.site_of(task.role),
            format!("takes no more launches: process {} survived SIGKILL", ended.survivors.iter().join(", ")),
        ));
    }

    let record = |task: &Task| TaskRecord {
        role: task.role.as_str().to_owned(),
        host: host_of(task).clone(),
        command: task.command.text.clone(),
        env: task.command.variables(),
        ending: task
            .ended
            .as_ref()
            .map_or_else(|_| "lost its host".to_owned(), |ended| describe_ending(ended, &task.command.spec)),
        seconds: task.ended.as_ref().map_or(0.0, |ended| ended.elapsed_us as f64 / 1e6),
        dropped_bytes: task.ended.as_ref().map_or(0, |ended| ended.dropped_bytes),
        telemetry: telemetry::record(
            task.ended.as_ref().map_or("", |ended| &ended.telemetry_json),
            &job.end(task.role),
            &job.plan.limits,
        ),
    };
    let tasks = tasks.iter().sorted_by_key(|task| task.role == Role::Run).map(record).collect();
    Ok(Finished {
        result: LaunchResult {
            launch: launch.launch,
            attempt: launch.attempt,
            outcome,
            reason,
            tasks,
            figures,
            at: Timestamp::now(),
        },
        lost,
    })
}

impl Attempt<'_> {
    fn link(&self, role: Role) -> &Link {
        &self.links[self.job.site_of(role)]
    }

    fn task_id(&self, role: Role) -> fleet_proto::TaskId {
        self.link(role).task_id(self.launch.launch, self.launch.attempt, role.as_str())
    }

    /// An error says why the benchmark itself was not started.
    async fn execute(&self) -> Result<()> {
        let benchmark = self.job.benchmark();
        let listener = if benchmark.server.is_some() { Role::Server } else { Role::Run };
        let port =
            if benchmark.uses_port { self.link(Role::Server).reserve_port(&self.task_id(listener)).await? } else { 0 };
        let client = self.job.command(Role::Run, &port.into())?;
        let (stop_server, stop_client) = (Notify::new(), Notify::new());
        if benchmark.server.is_none() {
            self.task(Role::Run, client, &stop_client).await;
            return Ok(());
        }

        let mut server =
            pin!(self.task(Role::Server, self.job.command(Role::Server, &port.into())?, &stop_server).fuse());
        let patience = Duration::from_millis(client.spec.timeout_ms);
        tokio::select! {
            biased;
            () = self.ready.notified() => {}
            _ = &mut server => return Err(anyhow!("its server ended before it listened")),
            () = sleep(patience) => {
                stop_server.notify_one();
                server.await;
                return Err(anyhow!("its server did not listen within {}", humantime::format_duration(patience)));
            }
        }

        let mut client = pin!(self.task(Role::Run, client, &stop_client).fuse());
        // A server that ended well may leave its client with work to do. Otherwise the other end has no future.
        let stop_other = tokio::select! {
            succeeded = &mut server => (!succeeded).then_some(&stop_client),
            _ = &mut client => Some(&stop_server),
        };
        let rest = async { if server.is_terminated() { client.await } else { server.await } };
        let deadline = async {
            sleep(LINGER).await;
            stop_other.inspect(|stop| stop.notify_one());
            std::future::pending().await
        };
        tokio::select! {
            _ = rest => Ok(()),
            () = deadline => Ok(()),
        }
    }

    /// Runs one end until it ends, the user interrupts, or `stop` is notified. True if it succeeded.
    async fn task(&self, role: Role, command: Command, stop: &Notify) -> bool {
        let id = self.task_id(role);
        let mut spec = command.spec.clone();
        spec.env.push(EnvChange {
            name: "FLEET_LAUNCH".to_owned(),
            change: Some(Change::Set(format!("{}/{}/{}", id.run, id.launch, id.attempt))),
        });

        let (raise, urgency) = watch::channel(Urgency::CarryOn);
        let mut from_user = self.urgency.clone();
        let pass_on = async {
            loop {
                let level = *from_user.borrow_and_update();
                raise.send_modify(|now| *now = level.max(*now));
                tokio::select! {
                    Ok(()) = from_user.changed() => {}
                    () = stop.notified() => raise.send_modify(|now| *now = Urgency::Cancel.max(*now)),
                }
            }
        };
        let mut recent = Vec::new();
        let on_record = |record| {
            if let Err(error) = self.take_in(role, record, &mut recent) {
                self.log_error.borrow_mut().get_or_insert(error);
                stop.notify_one();
            }
        };
        let ended = tokio::select! {
            ended = self.link(role).run_task(&id, &spec, urgency, on_record) => ended,
            never = pass_on => never,
        };
        let succeeded = ended.as_ref().is_ok_and(Ended::succeeded);
        self.tasks.borrow_mut().push(Task { role, command, ended });
        succeeded
    }

    fn take_in(&self, role: Role, record: Kind, recent: &mut Vec<u8>) -> Result<()> {
        let (stream, bytes) = match record {
            Kind::Stdout(bytes) => (Stream::Stdout, bytes),
            Kind::Stderr(bytes) => (Stream::Stderr, bytes),
            Kind::Listening(_) | Kind::Ended(_) => {
                self.ready.notify_one();
                return Ok(());
            }
        };
        if let (Role::Server, Some((_, Readiness::Output(pattern)))) = (role, &self.job.benchmark().server) {
            recent.drain(..recent.len().saturating_sub(READY_WINDOW));
            recent.extend(&bytes);
            if pattern.is_match(&String::from_utf8_lossy(recent)) {
                self.ready.notify_one();
            }
        }
        self.logs.append(self.launch, role.as_str(), stream, &bytes)
    }

    fn output(&self, role: Role) -> Result<[String; 2]> {
        Ok([
            self.logs.read(self.launch, role.as_str(), Stream::Stdout)?,
            self.logs.read(self.launch, role.as_str(), Stream::Stderr)?,
        ])
    }

    fn judge(&self, tasks: &[Task], executed: Result<()>) -> Result<Vec<Figure>> {
        let rules = self.job.rules()?;
        for Task { role, command, ended } in tasks {
            let Ok(ended) = ended else { continue };
            let subject = if *role == Role::Server { "its server" } else { "it" };
            let stopped_server = *role == Role::Server && ended.cause() == Cause::Cancelled;
            if !ended.succeeded() && !stopped_server {
                let [stdout, stderr] = self.output(*role)?;
                let said = last_line(&stderr)
                    .or_else(|| last_line(&stdout))
                    .map(|line| format!(": {line}"))
                    .unwrap_or_default();
                return Err(anyhow!("{subject} {}{said}", describe_ending(ended, &command.spec)));
            }
            ensure!(ended.survivors.is_empty(), "{subject} left a process that SIGKILL does not end");
            ensure!(
                ended.dropped_bytes == 0 || !rules.read_output(),
                "{subject} printed more than {}, and the rest was cut",
                format_size(OUTPUT_LIMIT)
            );
        }
        executed?;
        if !rules.read_output() {
            return Ok(Vec::new());
        }
        if self.job.benchmark().server.is_some() {
            rules.screen(&self.output(Role::Server)?.join("\n")).map_err(|error| error.context("its server"))?;
        }
        let [stdout, stderr] = self.output(Role::Run)?;
        rules.read(&stdout, &stderr)
    }
}
