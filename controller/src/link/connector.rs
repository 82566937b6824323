//! Picks each host's transport, and holds what the connections of one command share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fleet_reports::store::Store;
use futures::{StreamExt, stream};
use itertools::Itertools;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::agent::{Attach, PING_TIMEOUTS};
use super::certificates::Authorities;
use super::program::Programs;
use super::shell::{Script, Session};
use super::slurm::Allocation;
use super::wrapper::Wrapper;
use super::{Agent, HostError, tls};
use crate::inventory::{Fleet, Host, Transport};
use crate::ssh::Ssh;

/// For the store, logs, transfers, `ssh -G` and ssh-agent.
const SPARE_FILES: usize = 128;

const SERVE_PRIVATELY: &str = r#"make_private "$dir"
exec "$program" serve --private --dir "$dir""#;

pub struct Connector {
    ssh: Ssh,
    allocation: Allocation,
    pub authorities: Authorities,
    pub programs: Programs,
    file_limit: usize,
}

impl Connector {
    pub fn new(store: &Store, accept_new_host_keys: bool, programs: Programs) -> Self {
        // The usual soft limit is 1,024.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        Self {
            ssh: Ssh::new(accept_new_host_keys),
            allocation: Allocation::default(),
            authorities: Authorities::new(store),
            programs,
            file_limit: getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize),
        }
    }

    /// A way to run scripts. A `grpc` host has one only through SSH.
    pub async fn session(&self, host: &Host) -> Result<Arc<Session>, HostError> {
        Ok(Arc::new(match host.transport {
            Transport::Ssh | Transport::Grpc => {
                Session::Ssh(Box::new(self.ssh.connect(&host.address, &host.ssh).await?))
            }
            Transport::Local => Session::Wrapped(Wrapper::default()),
            Transport::Command => Session::Wrapped(Wrapper { words: host.command.clone(), ..Wrapper::default() }),
            Transport::Slurm => self.allocation.srun(host).await?,
        }))
    }

    pub async fn agent(&self, host: &Host) -> Result<Agent, HostError> {
        self.agent_with(host, *PING_TIMEOUTS.end()).await
    }

    /// Fails if the agent is too old or too new to work with.
    pub async fn agent_with(&self, host: &Host, ping_timeout: Duration) -> Result<Agent, HostError> {
        let agent = match host.transport {
            Transport::Ssh | Transport::Command => {
                Agent::attach(self.session(host).await?, host, Attach::Starting, ping_timeout).await?
            }
            Transport::Local => {
                let script =
                    Script::new(host, SERVE_PRIVATELY).with("program", &format!("/proc/{}/exe", std::process::id()));
                let shell = self.session(host).await?.start(&script).await?;
                let agent = Agent::over(shell.stream, host.address.clone(), ping_timeout).await?;
                let address = if host.address == host.name { &agent.description.hostname } else { &host.address };
                Agent { address: address.clone(), ..agent }
            }
            Transport::Slurm => {
                let (shell, address) = self.allocation.start_agent(host, &self.programs).await?;
                Agent::over(shell.stream, address, ping_timeout).await?
            }
            Transport::Grpc => {
                let (stream, address) = tls::connect(host, &self.authorities).await?;
                Agent::over(stream, address, ping_timeout).await?
            }
        };
        agent.require_compatible()
    }

    /// Each host's result. All go at once, as far as the limit on open files allows.
    pub async fn on_each<'a, T>(&self, fleet: &'a Fleet, work: impl AsyncFn(&'a Arc<Host>) -> T) -> Vec<T> {
        let most = fleet.hosts.iter().map(|host| files_for(host)).max().unwrap_or(0).max(1);
        let results = stream::iter(fleet.hosts.iter().enumerate()).map(async |(index, host)| (index, work(host).await));
        let results: Vec<_> =
            results.buffer_unordered((self.file_limit.saturating_sub(SPARE_FILES) / most).max(1)).collect().await;
        results.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, result)| result).collect()
    }

    /// A run keeps all of its connections open.
    pub fn require_room_for(&self, fleet: &Fleet) -> Result<()> {
        let needed = SPARE_FILES + fleet.hosts.iter().map(|host| files_for(host)).sum::<usize>();
        ensure!(
            needed <= self.file_limit,
            "a run on {} hosts needs {needed} open files, and the limit is {}; raise it (`ulimit -Hn`, \
             /etc/security/limits.conf), take fewer hosts with --limit, or reach them through a `proxy_jump`",
            fleet.hosts.len(),
            self.file_limit
        );
        Ok(())
    }
}

fn files_for(host: &Host) -> usize {
    match host.transport {
        // It shares its jump host's connection.
        Transport::Ssh if host.ssh.proxy_jump.as_ref().is_some_and(|hops| hops != "none") => 0,
        Transport::Ssh | Transport::Grpc => 1,
        // Three pipes, and a handle on the process.
        Transport::Local | Transport::Command | Transport::Slurm => 4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_turns_its_jump_host_off_needs_a_file_of_its_own() {
        let files = |hops: &str| {
            let mut host = Host { transport: Transport::Ssh, ..Host::default() };
            host.ssh.proxy_jump = Some(hops.to_owned());
            files_for(&host)
        };
        assert_eq!(["gate", "none"].map(files), [0, 1]);
    }
}
