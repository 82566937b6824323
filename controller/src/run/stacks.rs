//! Checks on each host that the stacks that it needs are there, and takes their identity.

use std::time::Duration;

use anyhow::Result;
use fleet_proto::record::Kind;
use fleet_proto::{Cause, TaskSpec};
use fleet_reports::event::{Event, StackRecord};
use fleet_reports::text::last_line;
use futures::future::join_all;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::Recorder;
use super::command::{GRACE, describe_ending, environment, stack_changes};
use super::site::{Site, StackState};
use crate::link::{HostError, Link, Urgency};
use crate::plan::{Install, Plan};

const CHECK_TIME: Duration = Duration::from_secs(120);

/// A host that is lost meanwhile is no longer `live`.
pub async fn verify(
    plan: &Plan,
    sites: &mut [Site],
    links: &[Link],
    live: &mut [bool],
    urgency: &watch::Receiver<Urgency>,
    recorder: &mut Recorder,
) -> Result<()> {
    let hosts = itertools::izip!(sites, links, live).filter(|(.., live)| **live);
    for (link, live, result) in
        join_all(hosts.map(async |(site, link, live)| (link, live, verify_site(plan, site, link, urgency).await))).await
    {
        *live = result.is_ok();
        match result {
            Ok(records) => records.into_iter().try_for_each(|record| recorder.record(Event::Stack(record)))?,
            Err(error) => recorder.lose(&link.host.name, error)?,
        }
    }
    Ok(())
}

async fn verify_site(
    plan: &Plan,
    site: &mut Site,
    link: &Link,
    urgency: &watch::Receiver<Urgency>,
) -> Result<Vec<StackRecord>, HostError> {
    let programs = plan.benchmarks.iter().flat_map(|benchmark| benchmark.from_stack.clone()).unique().collect_vec();
    let mut seen: Vec<(Vec<Install>, StackState)> = Vec::new();
    let mut records = Vec::new();
    for (variant, setting) in plan.variants.iter().zip(&mut site.settings) {
        let Ok(setting) = setting else { continue };
        let applying = plan.benchmarks.iter().filter(|benchmark| benchmark.may_run(&setting.scope));
        for index in applying.flat_map(|benchmark| benchmark.needs.iter().copied()).sorted().dedup().collect_vec() {
            let Some(install) = setting.stacks[index].as_ref().map(|stack| stack.install.clone()) else { continue };
            let needed = setting.needed(&plan.stacks[index].needs).map(|(_, stack)| stack.install.clone());
            let chain = needed.chain([install.clone()]).collect_vec();
            let state = match seen.iter().find(|(known, _)| *known == chain) {
                Some((_, state)) => state.clone(),
                None => {
                    let Some(state) = inspect(link, seen.len() as u64, &chain, &programs, urgency).await? else {
                        return Ok(records);
                    };
                    seen.push((chain, state.clone()));
                    state
                }
            };
            let (prefix, key, problem) = match &state {
                StackState::Found { key, resolved_prefix, .. } => (resolved_prefix.clone(), Some(key.clone()), None),
                StackState::Unusable(problem) => (install.prefix, None, Some(problem.clone())),
                StackState::Assumed => continue,
            };
            records.push(StackRecord {
                name: plan.stacks[index].name.clone(),
                variant: variant.name.clone(),
                host: site.host.name.clone(),
                prefix,
                key,
                problem,
            });
            setting.stacks[index].as_mut().expect("it applies").state = state;
        }
    }
    Ok(records)
}

/// Looks at the last install of `chain`, with the others on its paths. `None` if we were interrupted.
async fn inspect(
    link: &Link,
    number: u64,
    chain: &[Install],
    programs: &[String],
    urgency: &watch::Receiver<Urgency>,
) -> Result<Option<StackState>, HostError> {
    let install = chain.last().expect("a chain ends with its own stack");
    let script =
        format!("{}\n{{\n{}\n}} >&2", include_str!("find_install.sh"), install.check.as_deref().unwrap_or(":"));
    let prefix = [("PREFIX".to_owned(), Some(install.prefix.clone()))].into();
    let spec = TaskSpec {
        argv: ["/bin/sh", "-ec", &script, "stack"]
            .map(str::to_owned)
            .into_iter()
            .chain(programs.iter().cloned())
            .collect(),
        env: environment(&link.host.env)
            .chain(chain.iter().flat_map(stack_changes))
            .chain(environment(&prefix))
            .collect(),
        timeout_ms: CHECK_TIME.as_millis() as u64,
        grace_ms: GRACE.as_millis() as u64,
        ..TaskSpec::default()
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let collect = |record| match record {
        Kind::Stdout(bytes) => stdout.extend(bytes),
        Kind::Stderr(bytes) => stderr.extend(bytes),
        _ => {}
    };
    let ended = link.run_task(&link.task_id(number, 1, "stack"), &spec, urgency.clone(), collect).await?;
    if ended.cause() == Cause::Cancelled {
        return Ok(None);
    }
    if !ended.succeeded() {
        let said = last_line(&String::from_utf8_lossy(&stderr));
        return Ok(Some(StackState::Unusable(
            said.unwrap_or_else(|| format!("its check {}", describe_ending(&ended, &spec))),
        )));
    }
    let mut lines = String::from_utf8_lossy(&stdout).lines().map(str::to_owned).collect_vec().into_iter();
    let (resolved_prefix, fingerprint) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let key = hex::encode(&Sha256::digest(format!("{resolved_prefix}\n{fingerprint}"))[..8]);
    Ok(Some(StackState::Found { key, resolved_prefix, programs: lines.collect() }))
}
