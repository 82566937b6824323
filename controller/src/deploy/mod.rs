//! Installs, upgrades and removes one host's agent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use fleet_proto::facts::Facts;
use fleet_proto::{Empty, Mode};
use itertools::Itertools;
use serde::Serialize;

use crate::inventory::Host;
use crate::library;
use crate::link::{Agent, Attach, HostError, PING_TIMEOUTS, Script, Session};

pub struct AgentProgram {
    bytes: Vec<u8>,
    hash: String,
    /// As `uname -m` has it, if we know the ELF machine number.
    arch: Option<&'static str>,
}

impl AgentProgram {
    /// By default the one that was built or installed beside fleetctl.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let path: PathBuf = path.map_or_else(
            || std::env::current_exe().map(|own| own.with_file_name("fleet-agent")),
            |path| Ok(path.to_owned()),
        )?;
        let bytes = std::fs::read(&path);
        let bytes = bytes.with_context(|| {
            format!(
                "cannot read the agent at {} (`cargo build --release` builds it; --agent names another)",
                path.display()
            )
        })?;
        ensure!(bytes.starts_with(b"\x7fELF") && bytes.len() > 20, "{} is not a Linux program", path.display());
        let arch = [(62, "x86_64"), (183, "aarch64")]
            .into_iter()
            .find(|(machine, _)| bytes[18] == *machine)
            .map(|(_, arch)| arch);
        Ok(Self { hash: fleet_agent::hash(&bytes), arch, bytes })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Installed,
    Upgraded,
    Restarted,
    Unchanged,
    Removed,
    Absent,
    /// The `local` transport brings its own.
    NotNeeded,
}

pub struct Deployed {
    pub change: Change,
    pub mode: Mode,
    pub facts: Facts,
}

/// What survey.sh found.
struct Survey {
    arch: String,
    uid: String,
    dir: String,
    hash: Option<String>,
    /// Where the service would live, if we may install one.
    service_dir: Option<String>,
    unit: String,
    daemon: Option<Agent>,
}

fn script(host: &Host, body: &'static str) -> Script {
    Script::new(host, body).with("sudo", &host.sudo.to_string())
}

fn flag(set: bool) -> &'static str {
    if set { "yes" } else { "" }
}

async fn survey(session: &Arc<Session>, host: &Host) -> Result<Survey, HostError> {
    let output = session.run(&script(host, include_str!("survey.sh")), b"").await?;
    let values: HashMap<&str, Vec<&str>> = output.lines().filter_map(|line| line.split_once('=')).into_group_map();
    let value = |key: &str| values.get(key).map(|lines| lines[0].to_owned());
    let hash = value("hash");
    Ok(Survey {
        arch: value("arch").unwrap_or_default(),
        uid: value("uid").unwrap_or_default(),
        dir: value("dir").unwrap_or_default(),
        service_dir: value("service_dir"),
        unit: values.get("unit").into_iter().flatten().map(|line| format!("{line}\n")).collect(),
        daemon: if hash.is_some() {
            Agent::attach(session.clone(), host, Attach::OnlyIfRunning, *PING_TIMEOUTS.end()).await.ok()
        } else {
            None
        },
        hash,
    })
}

impl Survey {
    fn unit_for(&self, dir: &str) -> String {
        // Inside quotes, systemd still reads escapes and specifiers. It expands `$` in arguments only.
        let escaped = dir.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
        library::UNIT
            .replace("@UID@", &self.uid)
            .replace("@PROGRAM@", &format!("{escaped}/bin/fleet-agent"))
            .replace("@DIR@", &escaped.replace('$', "$$"))
    }

    fn require_idle(&self) -> Result<(), HostError> {
        let holder = self.daemon.as_ref().and_then(|daemon| daemon.description.holder.as_deref());
        holder.map_or(Ok(()), |holder| Err(HostError::Busy(fleet_reports::text::excerpt(holder))))
    }

    async fn stop_daemon(&mut self) -> Result<(), HostError> {
        let Some(mut daemon) = self.daemon.take() else { return Ok(()) };
        match daemon.client.stop(Empty {}).await.map_err(HostError::from) {
            // It may be gone before its answer is.
            Ok(_) | Err(HostError::Unreachable(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

pub async fn install(
    session: Arc<Session>,
    host: &Host,
    program: Option<&AgentProgram>,
) -> Result<Deployed, HostError> {
    let change = match (&*session, program) {
        (Session::Ssh(_), Some(program)) => bring_up_to_date(&session, host, program).await?,
        _ => Change::NotNeeded,
    };
    let agent = Agent::connect(session, host).await?;
    Ok(Deployed { change, mode: agent.description.mode(), facts: agent.probe(host).await? })
}

async fn bring_up_to_date(session: &Arc<Session>, host: &Host, program: &AgentProgram) -> Result<Change, HostError> {
    let mut found = survey(session, host).await?;
    if let Some(arch) = program.arch.filter(|arch| *arch != found.arch) {
        return Err(HostError::Unusable(format!(
            "its CPU is {}, and this agent is for {arch}; name another with --agent",
            found.arch
        )));
    }
    let target = found.service_dir.clone().unwrap_or_else(|| found.dir.clone());
    let unit = found.service_dir.as_ref().map(|dir| found.unit_for(dir));
    let running = found.daemon.as_ref().map(|daemon| &daemon.description);

    let upload = target != found.dir || found.hash.as_ref() != Some(&program.hash);
    let service_is_off = unit
        .as_ref()
        .is_some_and(|unit| *unit != found.unit || running.is_none_or(|daemon| daemon.mode() != Mode::Service));
    if !upload && !service_is_off && running.is_none_or(|daemon| !daemon.replaced) {
        return Ok(Change::Unchanged);
    }
    found.require_idle()?;

    if upload {
        let upload =
            script(host, include_str!("upload.sh")).with("target", &target).with("as_service", flag(unit.is_some()));
        session
            .run(&upload.with("size", &program.bytes.len().to_string()).with("hash", &program.hash), &program.bytes)
            .await?;
    }
    found.stop_daemon().await?;
    if target != found.dir && found.hash.is_some() {
        remove_files(session, host, &found.dir, false).await?;
    }
    if let Some(unit) = unit {
        session.run(&script(host, include_str!("service.sh")).with("unit", &unit), b"").await?;
    }
    Ok(match found.hash {
        None => Change::Installed,
        Some(_) if upload => Change::Upgraded,
        Some(_) => Change::Restarted,
    })
}

pub async fn remove(session: Arc<Session>, host: &Host) -> Result<Change, HostError> {
    if matches!(*session, Session::Local) {
        return Ok(Change::NotNeeded);
    }
    let mut found = survey(&session, host).await?;
    let start_line = |unit: &str| unit.lines().find(|line| line.starts_with("ExecStart=")).map(str::to_owned);
    let with_service = start_line(&found.unit) == start_line(&found.unit_for(&found.dir));
    found.require_idle()?;
    if !with_service {
        found.stop_daemon().await?;
    }
    remove_files(&session, host, &found.dir, with_service).await?;
    Ok(if found.hash.is_some() || with_service { Change::Removed } else { Change::Absent })
}

async fn remove_files(session: &Session, host: &Host, dir: &str, with_service: bool) -> Result<(), HostError> {
    session
        .run(&script(host, include_str!("remove.sh")).with("target", dir).with("with_service", flag(with_service)), b"")
        .await
        .map(drop)
}
