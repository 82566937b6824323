//! Goes through a plan without any host: to find its mistakes first, and for `--dry-run`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use fleet_proto::facts::Facts;
use fleet_reports::event::{Event, Place};
use fleet_reports::hostlist::compress;
use fleet_reports::text::{count, printable};
use itertools::Itertools;
use serde::Serialize;

use super::cells::{Cell, cells};
use super::command::{Job, Role};
use super::schedule::{Covered, Seat, Slot, check_size, schedule};
use super::site::Site;
use crate::inventory::{Fleet, Host, RememberedFacts};
use crate::plan::Plan;
use crate::template::unknown;
use fleet_reports::hostlist::fold;

const SHOWN: usize = 20;

fn site(plan: &Plan, fleet: &Fleet, host: &Arc<Host>, facts: Option<&Facts>) -> Site {
    Site::new(plan, fleet, host.clone(), facts, host.peer_address.clone().unwrap_or_else(|| host.address.clone()), true)
}

/// Where no facts are known, only a mistake in the plan can leave something unmeasured.
fn cells_or_mistake(plan: &Plan, sites: &[Site]) -> Result<Vec<Cell>> {
    let (cells, events) = cells(plan, sites, &vec![true; sites.len()]);
    match events
        .into_iter()
        .find_map(|event| if let Event::Unmeasured(omission) = event { Some(omission) } else { None })
    {
        Some(mistake) if sites.len() > 1 => bail!("{} (for {})", mistake.reason, mistake.host),
        Some(mistake) => bail!(mistake.reason),
        None => Ok(cells),
    }
}

fn roles(job: &Job) -> impl Iterator<Item = Role> + use<> {
    job.benchmark().server.as_ref().map(|_| Role::Server).into_iter().chain([Role::Run])
}

/// Writes every command once for each kind of host, and fails on the first that cannot be written.
pub fn rehearse(plan: &Plan, fleet: &Fleet) -> Result<()> {
    let sites =
        fleet.hosts.iter().unique_by(|host| &host.labels).map(|host| site(plan, fleet, host, None)).collect_vec();
    let cells = cells_or_mistake(plan, &sites)?;
    check_size(plan, &cells, fleet.hosts.len())?;
    for cell in &cells {
        for (site, each) in cell.units.iter().positions(|units| !units.is_empty()).cartesian_product(0..cell.each.len())
        {
            let seats = vec![
                Seat { site, unit: 0 };
                if plan.benchmarks[cell.benchmark].placement.joins_hosts() { 2 } else { 1 }
            ];
            let job = Job { plan, sites: &sites, cell, slot: &Slot { cell: 0, each, repeat: 1, round: 1, seats } };
            roles(&job).try_for_each(|role| job.command(role, &unknown("port")).map(drop))?;
            job.rules()?;
        }
    }
    Ok(())
}

#[derive(Serialize)]
pub struct DryRun {
    plan: String,
    hosts: usize,
    variants: Vec<String>,
    rounds: u32,
    launches: usize,
    stacks: Vec<StackPreview>,
    benchmarks: Vec<BenchmarkPreview>,
}

#[derive(Serialize, PartialEq, Eq, Hash, Clone)]
struct StackPreview {
    name: String,
    variant: String,
    prefix: String,
    check: Option<String>,
}

#[derive(Serialize)]
struct BenchmarkPreview {
    name: String,
    launches: usize,
    left_out: Vec<String>,
    /// The first of its distinct launches. Repeats are alike.
    first: Vec<LaunchPreview>,
    distinct: usize,
}

#[derive(Serialize)]
struct LaunchPreview {
    variant: String,
    #[serde(flatten)]
    place: Place,
    commands: Vec<CommandPreview>,
}

#[derive(Serialize)]
struct CommandPreview {
    role: &'static str,
    host: String,
    env: BTreeMap<String, Option<String>>,
    command: String,
}

pub fn dry_run(plan: &Plan, fleet: &Fleet, facts: &RememberedFacts) -> Result<DryRun> {
    let sites = fleet.hosts.iter().map(|host| site(plan, fleet, host, facts.0.get(&host.name))).collect_vec();
    let live = vec![true; sites.len()];
    let (cells, events) = cells(plan, &sites, &live);
    let schedule = schedule(plan, &cells, &live, &Covered::default(), 0);

    let mut benchmarks = Vec::new();
    for (index, benchmark) in plan.benchmarks.iter().enumerate() {
        let slots = schedule.slots.iter().filter(|slot| cells[slot.cell].benchmark == index).collect_vec();
        let distinct = slots.iter().filter(|slot| slot.repeat == 1).collect_vec();
        // One place under every variant says more than twenty places under the first.
        let shown = distinct.iter().k_smallest_by_key(SHOWN, |slot| (slot.seats[0].site, slot.round));
        let first =
            shown.map(|slot| preview(Job { plan, sites: &sites, cell: &cells[slot.cell], slot })).try_collect()?;
        let lone = schedule.lone.iter().filter(|(cell, _)| cells[*cell].benchmark == index);
        let lone = lone.map(|(_, host)| (sites[*host].host.name.as_str(), "it has no host to pair with"));
        let omitted = events.iter().filter_map(|event| match event {
            Event::Skipped(omission) | Event::Unmeasured(omission) if omission.benchmark == benchmark.name => {
                Some((omission.host.as_str(), omission.reason.as_str()))
            }
            _ => None,
        });
        let left_out = fold(lone.chain(omitted))
            .iter()
            .map(|(reason, hosts)| format!("not on {}: {reason}", compress(hosts)))
            .collect();
        benchmarks.push(BenchmarkPreview {
            name: benchmark.name.clone(),
            launches: slots.len(),
            left_out,
            first,
            distinct: distinct.len(),
        });
    }
    let settings = sites.iter().flat_map(|site| plan.variants.iter().zip(site.settings.iter().flatten()));
    let stacks = settings.flat_map(|(variant, setting)| {
        plan.stacks.iter().zip(&setting.stacks).filter_map(|(stack, here)| {
            let install = &here.as_ref()?.install;
            Some(StackPreview {
                name: stack.name.clone(),
                variant: variant.name.clone(),
                prefix: install.prefix.clone(),
                check: install.check.clone(),
            })
        })
    });
    Ok(DryRun {
        plan: plan.name.clone(),
        hosts: sites.len(),
        variants: plan.variants.iter().map(|variant| variant.name.clone()).collect(),
        rounds: schedule.slots.last().map_or(0, |slot| slot.round),
        launches: schedule.slots.len(),
        stacks: stacks.unique().take(SHOWN).collect(),
        benchmarks,
    })
}

fn preview(job: Job) -> Result<LaunchPreview> {
    let command = |role: Role| {
        let command = job.command(role, &unknown("port"))?;
        anyhow::Ok(CommandPreview {
            role: role.as_str(),
            host: job.sites[job.site_of(role)].host.name.clone(),
            env: command.variables(),
            command: command.text,
        })
    };
    Ok(LaunchPreview {
        variant: job.plan.variants[job.cell.variant].name.clone(),
        place: job.place(),
        commands: roles(&job).map(command).try_collect()?,
    })
}

impl DryRun {
    pub fn render(&self) -> String {
        let counts = [
            count(self.variants.len(), "variant"),
            count(self.hosts, "host"),
            count(self.launches, "launch"),
            count(self.rounds as usize, "round"),
        ];
        let mut lines = vec![format!("{}: {}", self.plan, counts.join(", "))];
        for stack in &self.stacks {
            lines.push(format!(
                "stack {}",
                [&stack.name, &stack.variant].iter().filter(|part| !part.is_empty()).join(" ") + ": " + &stack.prefix
            ));
            lines.extend(stack.check.iter().map(|check| format!("    check$ {}", check.trim())));
        }
        for benchmark in &self.benchmarks {
            lines.push(format!("\n{}: {}", benchmark.name, count(benchmark.launches, "launch")));
            lines.extend(benchmark.left_out.iter().map(|line| format!("  {line}")));
            for launch in &benchmark.first {
                lines.push(format!("  {} {}", launch.place, launch.variant).trim_end().to_owned());
                let variables = launch.commands.iter().flat_map(|command| &command.env).unique();
                lines.extend(variables.map(|(name, value)| {
                    value.as_ref().map_or(format!("    unset {name}"), |value| format!("    {name}={value}"))
                }));
                lines.extend(
                    launch
                        .commands
                        .iter()
                        .map(|command| format!("    {}$ {}", command.host, command.command.replace('\n', "\n      "))),
                );
            }
            if benchmark.distinct > benchmark.first.len() {
                lines.push(format!("  and {} more in each repeat", benchmark.distinct - benchmark.first.len()));
            }
        }
        printable(&(lines.join("\n") + "\n"))
    }
}
