//! Carries out one attempt at a launch, and judges it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use fleet_proto::RemoteCommand;
use fleet_proto::record::Kind;
use fleet_proto::{Cause, Ended, EnvChange, OUTPUT_LIMIT, TaskId, env_change::Change};
use fleet_reports::event::{Figure, Launch, LaunchResult, Outcome, TaskRecord};
use fleet_reports::parse::Rules;
use fleet_reports::store::{Logs, Stream};
use fleet_reports::text::{excerpt, last_line};
use fleet_reports::units::format_size;
use futures::future::{FusedFuture, OptionFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::command::{Command, Known, Role};
use super::job::Job;
use super::{Stage, gid, telemetry};
use crate::link::{HostError, Link, Urgency, container, describe_ending};
use crate::plan::Readiness;

/// How long one end may take to finish by itself once the other has.
const LINGER: Duration = Duration::from_secs(1);
/// How much of a server's latest output is searched for its `ready` text.
const READY_WINDOW: usize = 64 << 10;

pub struct Finished {
    pub result: LaunchResult,
    /// Sites that can take no more launches, and why.
    pub lost: Vec<(usize, String)>,
    /// Each with its site.
    pub tasks: Vec<(usize, TaskId)>,
}

struct Attempt<'a> {
    job: Job<'a>,
    launch: &'a Launch,
    links: &'a [Link],
    logs: &'a Logs,
    urgency: &'a watch::Receiver<Urgency>,
    /// An earlier controller started it, and we only collect what came of that.
    is_inherited: bool,
    /// Only the ends of this launch know it.
    token: u128,
    /// The server listens.
    ready: Notify,
    /// In the order in which they ended, since the first failure is the cause.
    tasks: RefCell<Vec<Task>>,
    /// What mpirun wants started elsewhere.
    remote_commands: mpsc::UnboundedSender<RemoteCommand>,
    /// What the end that is judged knew.
    known: RefCell<Known>,
    log_error: RefCell<Option<anyhow::Error>>,
}

struct Task {
    role: Role,
    /// In its id and its log's name.
    name: String,
    command: Command,
    ended: Result<Ended, HostError>,
    was_stopped_by_us: bool,
}

/// Fails only if the store does.
pub async fn run(job: Job<'_>, launch: &Launch, stage: &Stage<'_>, is_inherited: bool) -> Result<Finished> {
    let Stage { links, logs, urgency, .. } = stage;
    let (remote_commands, requests) = mpsc::unbounded_channel();
    let attempt = Attempt {
        remote_commands,
        known: RefCell::default(),
        job,
        launch,
        links,
        logs,
        urgency,
        is_inherited,
        token: rand::random(),
        ready: Notify::new(),
        tasks: RefCell::default(),
        log_error: RefCell::default(),
    };
    let executed = attempt.execute(requests).await;
    if let Some(error) = attempt.log_error.take() {
        return Err(error);
    }
    let tasks = attempt.tasks.take();

    let mut lost = tasks
        .iter()
        .filter_map(|task| Some((job.site_of(task.role), task.ended.as_ref().err()?.to_string())))
        .collect_vec();
    if let Some(error) = executed.as_ref().err().and_then(|error| error.downcast_ref::<HostError>()) {
        lost.push((job.site_of(job.roles()[0]), error.to_string()));
    }
    let ended = || tasks.iter().filter_map(|task| Some((task, task.ended.as_ref().ok()?)));
    let host_of = |task: &Task| &job.sites[job.site_of(task.role)].host.name;
    // The earlier controller may have been on its way out, and have stopped a task itself.
    let was_stopped =
        |task: &Task, ended: &Ended| is_inherited && ended.cause() == Cause::Cancelled && !task.was_stopped_by_us;
    let abandoned = ended().find(|(task, ended)| {
        ended.cause() == Cause::Abandoned || (was_stopped(task, ended) && attempt.judge(&tasks, Ok(())).is_err())
    });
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
        role: task.name.clone(),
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
    let ids = tasks.iter().map(|task| (job.site_of(task.role), attempt.task_id(task.role, &task.name))).collect();
    let tasks = tasks.iter().sorted_by_key(|task| task.name == Role::Run.to_string()).map(record).collect();
    Ok(Finished {
        result: LaunchResult {
            launch: launch.launch,
            attempt: launch.attempt,
            outcome,
            reason,
            tasks,
            figures,
            at: Timestamp::now(),
            ..LaunchResult::default()
        },
        lost,
        tasks: ids,
    })
}

impl Attempt<'_> {
    fn link(&self, role: Role) -> &Link {
        &self.links[self.job.site_of(role)]
    }

    fn task_id(&self, role: Role, name: &str) -> TaskId {
        self.link(role).task_id(self.launch.launch, self.launch.attempt, name)
    }

    /// Runs an end's `discover` commands, each of which sees what those before it found.
    async fn discover(&self, role: Role, port: u32) -> Result<Known> {
        let mut known = self.job.known(role, &port.into());
        known.extend(gid::current_nic(&self.job.end(role), self.link(role)).await);
        for (number, (name, template)) in self.job.benchmark().discover.iter().enumerate() {
            let task = format!("discover-{number}-{role}");
            let succeeded =
                self.named_task(role, task.clone(), self.job.discovery(role, template, &known)?, &Notify::new()).await;
            ensure!(succeeded, "`{name}` could not be discovered");
            known.push((name.clone(), self.logs.read(self.launch, &task, Stream::Stdout)?.trim().into()));
        }
        Ok(known)
    }

    /// An error says why the benchmark itself was not started.
    async fn execute(&self, requests: mpsc::UnboundedReceiver<RemoteCommand>) -> Result<()> {
        let (benchmark, roles) = (self.job.benchmark(), self.job.roles());
        let listener = self.task_id(roles[0], &roles[0].to_string());
        let port = if benchmark.uses_port { self.link(roles[0]).reserve_port(&listener).await? } else { 0 };
        let mut commands = HashMap::new();
        for (role, known) in roles.iter().zip(join_all(roles.iter().map(|role| self.discover(*role, port))).await) {
            let known = known?;
            commands.insert(*role, self.job.command(*role, &known)?);
            if *role == Role::Run {
                self.known.replace(known);
            }
        }
        let run = commands.remove(&Role::Run).expect("every launch has one");
        match commands.remove(&Role::Server) {
            Some(server) => self.with_server(server, run).await,
            None => self.with_ranks(commands, run, requests).await,
        }
    }

    /// Starts what mpirun asks for: once on each of the launch's other hosts, and nowhere else.
    async fn with_ranks(
        &self,
        mut ranks: HashMap<Role, Command>,
        run: Command,
        mut requests: mpsc::UnboundedReceiver<RemoteCommand>,
    ) -> Result<()> {
        let (stop_run, stop_ranks) =
            (Notify::new(), ranks.keys().map(|role| (*role, Notify::new())).collect::<HashMap<_, _>>());
        let mut run = pin!(self.task(Role::Run, run, &stop_run));
        let (mut daemons, mut refused, mut give_up_at) = (FuturesUnordered::new(), None, None);
        loop {
            tokio::select! {
                _ = &mut run => break,
                Some(request) = requests.recv() => match self.job.ranks_at(&request.host).and_then(|role| Some((role, ranks.remove(&role)?))) {
                    Some((role, mut command)) => {
                        command.spec.argv = self.job.remote_command(role, &request.text);
                        daemons.push(self.task(role, command, &stop_ranks[&role]));
                    }
                    None => {
                        refused = Some(anyhow!("mpirun asked to start something on {}, which is not one of its other hosts", excerpt(&request.host)));
                        stop_run.notify_one();
                    }
                },
                // mpirun would wait for ever for a daemon that never came up.
                Some(false) = daemons.next() => give_up_at = give_up_at.or(Some(Instant::now() + 3 * LINGER)),
                Some(()) = OptionFuture::from(give_up_at.map(sleep_until)) => {
                    give_up_at = None;
                    stop_run.notify_one();
                }
            }
        }
        // A journal that is read long after comes all at once.
        while let Some(request) = requests.try_recv().ok().filter(|_| self.is_inherited) {
            let asked = self.job.ranks_at(&request.host).and_then(|role| Some((role, ranks.remove(&role)?)));
            daemons.extend(asked.map(|(role, command)| self.task(role, command, &stop_ranks[&role])));
        }
        if timeout(LINGER, daemons.by_ref().count()).await.is_err() {
            stop_ranks.values().for_each(Notify::notify_one);
            daemons.count().await;
        }
        refused.map_or(Ok(()), Err)
    }

    async fn with_server(&self, server: Command, client: Command) -> Result<()> {
        let (stop_server, stop_client) = (Notify::new(), Notify::new());
        let mut server = pin!(self.task(Role::Server, server, &stop_server).fuse());
        let patience = Duration::from_millis(client.spec.timeout_ms);
        tokio::select! {
            biased;
            () = self.ready.notified() => {}
            _ = &mut server => {
                ensure!(self.is_inherited && self.ready.notified().now_or_never().is_some(), "its server ended before it listened");
                self.task(Role::Run, client, &stop_client).await;
                return Ok(());
            }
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

    async fn task(&self, role: Role, command: Command, stop: &Notify) -> bool {
        self.named_task(role, role.to_string(), command, stop).await
    }

    /// Runs a task until it ends, the user interrupts, or `stop` is notified. True if it succeeded.
    async fn named_task(&self, role: Role, name: String, command: Command, stop: &Notify) -> bool {
        let id = self.task_id(role, &name);
        let mut spec = command.spec.clone();
        spec.env.push(EnvChange {
            name: "FLEET_LAUNCH".to_owned(),
            change: Some(Change::Set(format!("{}/{}/{}/{:x}", id.run, id.launch, id.attempt, self.token))),
        });

        let spec = container::contain(spec, &self.link(role).host, command.container.as_ref());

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
        let (mut recent, mut has_old_log) = (Vec::new(), self.is_inherited);
        let on_record = |record| {
            // The agent's journal has all that the log had, and the rest.
            let cleared = if std::mem::take(&mut has_old_log) { self.logs.clear(self.launch, &name) } else { Ok(()) };
            if let Err(error) = cleared.and_then(|()| self.take_in(&name, record, &mut recent)) {
                self.log_error.borrow_mut().get_or_insert(error);
                stop.notify_one();
            }
        };
        let ended = tokio::select! {
            ended = self.link(role).attend(&id, &spec, !self.is_inherited, urgency, on_record) => ended,
            never = pass_on => never,
        };
        let succeeded = ended.as_ref().is_ok_and(Ended::succeeded);
        self.tasks.borrow_mut().push(Task {
            role,
            name,
            command,
            ended,
            was_stopped_by_us: *raise.borrow() > Urgency::CarryOn,
        });
        succeeded
    }

    fn take_in(&self, name: &str, record: Kind, recent: &mut Vec<u8>) -> Result<()> {
        let (stream, bytes) = match record {
            Kind::Stdout(bytes) => (Stream::Stdout, bytes),
            Kind::Stderr(bytes) => (Stream::Stderr, bytes),
            Kind::RemoteCommand(request) if name == Role::Run.to_string() => {
                return self.remote_commands.send(request).or(Ok(()));
            }
            Kind::RemoteCommand(_) => return Ok(()),
            Kind::Listening(_) | Kind::Ended(_) => {
                self.ready.notify_one();
                return Ok(());
            }
        };
        if let Some((_, Readiness::Output(pattern))) =
            self.job.benchmark().server.as_ref().filter(|_| name == Role::Server.to_string())
        {
            recent.drain(..recent.len().saturating_sub(READY_WINDOW));
            recent.extend(&bytes);
            if pattern.is_match(&String::from_utf8_lossy(recent)) {
                self.ready.notify_one();
            }
        }
        self.logs.append(self.launch, name, stream, &bytes)
    }

    fn output(&self, name: &str) -> Result<[String; 2]> {
        Ok([self.logs.read(self.launch, name, Stream::Stdout)?, self.logs.read(self.launch, name, Stream::Stderr)?])
    }

    fn judge(&self, tasks: &[Task], executed: Result<()>) -> Result<Vec<Figure>> {
        let rules = self.job.rules(&self.known.borrow());
        let reads_output = rules.as_ref().is_ok_and(Rules::read_output);
        let stopped_by_us = |task: &Task| {
            // With no controller to stop it, a server lingers until its time-out.
            let is_stop = |cause| {
                cause == Cause::Cancelled || (self.is_inherited && cause == Cause::TimedOut && task.role != Role::Run)
            };
            task.ended.as_ref().is_ok_and(|ended| is_stop(ended.cause()))
                && (task.role != Role::Run || executed.is_err())
        };
        // mpirun tells what went wrong better than its daemons do, unless we had to stop it.
        let is_echo = |task: &&Task| {
            matches!(task.role, Role::Ranks(_))
                && tasks.iter().any(|run| {
                    run.role == Role::Run
                        && run.ended.as_ref().is_ok_and(|ended| ended.cause() != Cause::Cancelled && !ended.succeeded())
                })
        };
        for task @ Task { role, name, command, ended, .. } in tasks.iter().sorted_by_key(is_echo) {
            let Ok(ended) = ended else { continue };
            let host = &self.link(*role).host.name;
            let subject = match role {
                _ if *name != role.to_string() => format!("its `discover` on {host}"),
                Role::Run => "it".to_owned(),
                Role::Server => "its server".to_owned(),
                Role::Ranks(_) => format!("MPI's daemon on {host}"),
            };
            if !ended.succeeded() && !stopped_by_us(task) {
                let [stdout, stderr] = self.output(name)?;
                let said = complaint(&stderr)
                    .or_else(|| last_line(&stdout))
                    .map(|line| format!(": {line}"))
                    .unwrap_or_default();
                return Err(anyhow!("{subject} {}{said}", describe_ending(ended, &command.spec)));
            }
            ensure!(ended.survivors.is_empty(), "{subject} left a process that SIGKILL does not end");
            ensure!(
                ended.dropped_bytes == 0 || !reads_output,
                "{subject} printed more than {}, and the rest was cut",
                format_size(OUTPUT_LIMIT)
            );
        }
        executed?;
        let rules = rules?;
        if !reads_output {
            return Ok(Vec::new());
        }
        if self.job.benchmark().server.is_some() {
            rules
                .screen(&self.output(&Role::Server.to_string())?.join("\n"))
                .map_err(|error| error.context("its server"))?;
        }
        let [stdout, stderr] = self.output(&Role::Run.to_string())?;
        rules.read(&stdout, &stderr)
    }
}

/// The last thing that the program itself said. mpirun adds its own account between lines of dashes.
fn complaint(stderr: &str) -> Option<String> {
    let (own, account) = stderr.split_once(&"-".repeat(70)).unwrap_or((stderr, ""));
    last_line(own).or_else(|| {
        account.lines().map(|line| line.trim_matches(['-', ' '])).find(|line| !line.is_empty()).map(excerpt)
    })
}
