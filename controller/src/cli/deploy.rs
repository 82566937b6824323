use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fleet_reports::store::Store;
use itertools::Itertools;
use serde::Serialize;

use super::FleetArgs;
use super::output::{Output, folded_lines};
use super::status::mode_name;
use crate::deploy::{self, Change};
use crate::exit::Exit;
use crate::hardware::Catalogue;
use crate::inventory::{Fleet, Host, RememberedFacts, Transport};
use crate::library::Library;
use crate::link::{Connector, HostError, Programs};

/// Install or upgrade the agent, and remember these hosts as the fleet
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl deploy --hosts hosts.yaml")]
pub struct Deploy {
    #[command(flatten)]
    fleet: FleetArgs,
    /// Stop the agent and remove all that was installed
    #[arg(long)]
    remove: bool,
    /// The agent to install [default: the fleet-agent beside fleetctl]
    #[arg(long, value_name = "FILE", conflicts_with = "remove")]
    agent: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Line<'a> {
    host: &'a str,
    change: Option<Change>,
    mode: Option<&'static str>,
    error: Option<String>,
}

type Outcome = Result<(Change, Option<&'static str>), HostError>;

impl Deploy {
    pub async fn run(self, store: &Store) -> Result<Exit> {
        self.output.check()?;
        let fleet = self.fleet.fleet(store)?;
        ensure!(
            !fleet.is_this_machine(),
            "no fleet is deployed from this store; name the hosts with --hosts (`fleetctl init` writes an example)"
        );
        let outcomes =
            if self.remove { self.remove(&fleet, store).await? } else { self.install(&fleet, store).await? };

        let lines = fleet.hosts.iter().zip(&outcomes).map(|(host, outcome)| {
            let done = outcome.as_ref().ok();
            Line {
                host: &host.name,
                change: done.map(|done| done.0),
                mode: done.and_then(|done| done.1),
                error: outcome.as_ref().err().map(HostError::to_string),
            }
        });
        let lines = lines.collect_vec();
        self.output.emit(&serde_json::json!({ "hosts": lines }), || {
            folded_lines(lines.iter().map(|line| (line.host, line.sentence())))
        })?;
        Ok(if outcomes.iter().all(Result::is_ok) { Exit::Pass } else { Exit::NoVerdict })
    }

    async fn install(&self, fleet: &Fleet, store: &Store) -> Result<Vec<Outcome>> {
        let connector = Connector::new(store, self.fleet.accept_new_host_keys, Programs::new(self.agent.clone()));
        let deployed = || fleet.hosts.iter().filter(|host| !host.transport.is_private());
        deployed().try_for_each(|host| connector.programs.of(host).map(drop))?;
        let mut authorities = HashMap::new();
        for host in deployed().filter(|host| host.transport == Transport::Grpc).unique_by(|host| &host.certificates) {
            authorities.insert(&host.certificates, connector.authorities.renew(host)?);
        }
        let catalogue = Catalogue::load(&Library::new(None, None)?)?;
        // Hosts that fail stay in the fleet, so that a run names them instead of passing without them.
        fleet.record(store, None)?;
        let authority_of =
            |host: &Host| authorities.get(&host.certificates).filter(|_| host.transport == Transport::Grpc);
        let results =
            connector.on_each(fleet, async |host| deploy::install(&connector, host, authority_of(host)).await).await;
        for (folder, authority) in &authorities {
            let own = fleet.hosts.iter().zip(&results).filter(|(host, _)| host.certificates == **folder);
            authority.note_addresses(
                own.filter_map(|(host, result)| Some((host.address.clone(), result.as_ref().ok()?.address.clone()))),
            )?;
        }
        let probed = fleet.hosts.iter().zip(&results).filter_map(|(host, result)| {
            Some((&host.name, catalogue.name_models(result.as_ref().ok()?.facts.clone())))
        });
        RememberedFacts::update(store, probed.collect_vec().iter().map(|(host, facts)| (host.as_str(), facts)))?;
        Ok(results.into_iter().map_ok(|deployed| (deployed.change, Some(mode_name(deployed.mode)))).collect())
    }

    async fn remove(&self, fleet: &Fleet, store: &Store) -> Result<Vec<Outcome>> {
        let connector = self.fleet.connector(store);
        let results = connector.on_each(fleet, async |host| deploy::remove(&connector, host).await).await;
        let removed = fleet
            .hosts
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .map(|(host, _)| host.name.as_str())
            .collect_vec();
        fleet.record(store, Some(&removed))?;
        Ok(results.into_iter().map_ok(|change| (change, None)).collect())
    }
}

impl Line<'_> {
    fn sentence(&self) -> String {
        let done = match self.change {
            None => return self.error.clone().unwrap_or_default(),
            Some(Change::NotNeeded) => return "it needs no deploy".to_owned(),
            Some(Change::Installed) => "installed",
            Some(Change::Upgraded) => "upgraded",
            Some(Change::Restarted) => "restarted",
            Some(Change::Unchanged) => "up to date",
            Some(Change::Removed) => "removed",
            Some(Change::Absent) => "nothing to remove",
        };
        self.mode.map_or(done.to_owned(), |mode| format!("{done} ({mode})"))
    }
}
