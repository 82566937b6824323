//! Installs, upgrades and removes one host's agent.

use std::collections::HashMap;
use std::sync::Arc;

use fleet_proto::facts::Facts;
use fleet_proto::{Empty, ListenRequest, Mode};
use itertools::Itertools;
use serde::Serialize;

use crate::inventory::Host;
use crate::library;
use crate::link::{Agent, Attach, Authority, Connector, HostError, PING_TIMEOUTS, Program, Script, Session, UPLOADS};

const UPLOAD: &str = concat!(include_str!("../link/receive.sh"), include_str!("upload.sh"));

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Installed,
    Upgraded,
    Restarted,
    Unchanged,
    Removed,
    Absent,
    /// Its transport brings its own.
    NotNeeded,
}

pub struct Deployed {
    pub change: Change,
    pub mode: Mode,
    pub facts: Facts,
    /// After ssh_config.
    pub address: String,
}

/// What survey.sh found.
struct Survey {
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

async fn survey(session: &Arc<Session>, host: &Host) -> Result<Survey, HostError> {
    let output = session.run(&script(host, include_str!("survey.sh")), b"").await?;
    let values: HashMap<&str, Vec<&str>> = output.lines().filter_map(|line| line.split_once('=')).into_group_map();
    let value = |key: &str| values.get(key).map(|lines| lines[0].to_owned());
    let hash = value("hash");
    Ok(Survey {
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

/// With an `authority`, the agent listens on its port with a new certificate. Without, it closes any port.
pub async fn install(connector: &Connector, host: &Host, authority: Option<&Authority>) -> Result<Deployed, HostError> {
    let (change, agent) = if host.transport.is_private() {
        (Change::NotNeeded, connector.agent(host).await?)
    } else {
        let session = connector.session(host).await?;
        let change =
            bring_up_to_date(&session, host, &*connector.programs.of(host).map_err(HostError::unusable)?).await?;
        let mut agent =
            Agent::attach(session, host, Attach::Starting, *PING_TIMEOUTS.end()).await?.require_compatible()?;
        let port = authority.map(|authority| authority.port_for(host)).transpose().map_err(HostError::unusable)?;
        agent.client.listen(ListenRequest { port }).await?;
        (change, agent)
    };
    Ok(Deployed { change, mode: agent.description.mode(), facts: agent.probe(host).await?, address: agent.address })
}

async fn bring_up_to_date(session: &Arc<Session>, host: &Host, program: &Program) -> Result<Change, HostError> {
    let mut found = survey(session, host).await?;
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
        let upload = program.script(host, UPLOAD).with("target", &target).with_flag("as_service", unit.is_some());
        let _turn = UPLOADS.acquire().await;
        session.run(&upload, &program.bytes).await?;
    }
    found.stop_daemon().await?;
    if target != found.dir && found.hash.is_some() {
        remove_files(session, host, &found.dir, false).await?;
    }
    if let Some(unit) = unit {
        session.run(&script(host, include_str!("service.sh")).with("unit", &unit).with("target", &target), b"").await?;
    }
    Ok(match found.hash {
        None => Change::Installed,
        Some(_) if upload => Change::Upgraded,
        Some(_) => Change::Restarted,
    })
}

pub async fn remove(connector: &Connector, host: &Host) -> Result<Change, HostError> {
    if host.transport.is_private() {
        return Ok(Change::NotNeeded);
    }
    let session = connector.session(host).await?;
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
        .run(&script(host, include_str!("remove.sh")).with("target", dir).with_flag("with_service", with_service), b"")
        .await
        .map(drop)
}
