//! Goes through a plan without any host: to find its mistakes first, and for `--dry-run`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use fleet_proto::facts::Facts;
use fleet_proto::stack::Step;
use fleet_reports::event::{Event, Place};
use fleet_reports::hostlist::compress;
use fleet_reports::text::{count, printable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cells::{Cell, cells};
use super::command::Role;
use super::job::Job;
use super::provision;
use super::schedule::{Covered, MAX_LAUNCHES, Seat, Slot, check_size, turns};
use super::site::Site;
use crate::inventory::{Fleet, Host, RememberedFacts};
use crate::plan::{Image, Install, Plan, Way};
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

/// Writes every command once for each kind of host, and fails on the first that cannot be written.
pub fn rehearse(plan: &Plan, fleet: &Fleet, is_dry: bool) -> Result<()> {
    let sites =
        fleet.hosts.iter().unique_by(|host| &host.labels).map(|host| site(plan, fleet, host, None)).collect_vec();
    let cells = cells_or_mistake(plan, &sites)?;
    check_size(plan, &cells, fleet.hosts.len(), is_dry)?;
    for cell in &cells {
        for (site, each) in cell.units.iter().positions(|units| !units.is_empty()).cartesian_product(0..cell.each.len())
        {
            let seats = vec![
                Seat { site, unit: 0 };
                if plan.benchmarks[cell.benchmark].placement.joins_hosts() { 2 } else { 1 }
            ];
            let job =
                Job { plan, sites: &sites, cell, slot: &Slot { each, repeat: 1, round: 1, seats, ..Slot::default() } };
            preview(job)?;
            job.rules(&[])?;
            job.record(1)?;
        }
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct DryRun {
    plan: String,
    hosts: usize,
    variants: Vec<String>,
    rounds: u32,
    launches: u64,
    stacks: Vec<StackPreview>,
    benchmarks: Vec<BenchmarkPreview>,
}

#[derive(Serialize, Deserialize, PartialEq, Clone)]
struct StackPreview {
    name: String,
    variant: String,
    prefix: String,
    /// The image that it is built or looked for in.
    container: Option<String>,
    /// Why it would not be usable.
    problem: Option<String>,
    sources: Vec<String>,
    /// Each step's name and shell text.
    steps: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct BenchmarkPreview {
    name: String,
    launches: u64,
    left_out: Vec<String>,
    /// The first of its distinct launches. Repeats are alike.
    first: Vec<LaunchPreview>,
    distinct: u64,
}

#[derive(Serialize, Deserialize)]
struct LaunchPreview {
    variant: String,
    #[serde(flatten)]
    place: Place,
    commands: Vec<CommandPreview>,
}

#[derive(Serialize, Deserialize)]
struct CommandPreview {
    role: String,
    host: String,
    env: BTreeMap<String, Option<String>>,
    command: String,
}

pub fn dry_run(plan: &Plan, fleet: &Fleet, facts: &RememberedFacts) -> Result<DryRun> {
    let mut sites = fleet.hosts.iter().map(|host| site(plan, fleet, host, facts.0.get(&host.name))).collect_vec();
    let live = vec![!plan.build_only; sites.len()];
    let (mut cells, mut events) = self::cells(plan, &sites, &vec![true; sites.len()]);
    // On hosts where nothing could run, the commands are still worth seeing.
    if cells.is_empty() {
        sites = fleet.hosts.iter().map(|host| site(plan, fleet, host, None)).collect();
        (cells, events) = self::cells(plan, &sites, &live);
    }
    let (tallies, rounds) = tally(plan, &cells, &live);

    let mut benchmarks = Vec::new();
    for (benchmark, tally) in plan.benchmarks.iter().zip(&tallies).filter(|_| !plan.build_only) {
        let first = tally
            .shown
            .iter()
            .map(|slot| preview(Job { plan, sites: &sites, cell: &cells[slot.cell], slot }))
            .try_collect()?;
        let lone = tally.lone.iter().map(|&host| (sites[host].host.name.as_str(), "it has no host to pair with"));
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
            launches: tally.launches,
            left_out,
            first,
            distinct: tally.distinct,
        });
    }
    let settings = sites
        .iter()
        .flat_map(|site| plan.variants.iter().zip(&site.settings))
        .filter_map(|(variant, setting)| Some((variant, setting.as_ref().ok()?)));
    let purposes = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.needs).chain(&plan.standalone_stacks);
    let mut stacks: Vec<StackPreview> = Vec::new();
    for ((variant, setting), index) in
        settings.cartesian_product(Vec::from_iter(provision::closure(plan, purposes.copied())))
    {
        let Some(here) = &setting.stacks[index] else { continue };
        let preview = StackPreview::new(&plan.stacks[index].name, &variant.name, &here.install);
        let has_room = stacks.len() < SHOWN.max(plan.stacks.len());
        match stacks
            .iter_mut()
            .find(|known| **known == StackPreview { variant: known.variant.clone(), ..preview.clone() })
        {
            Some(known) if known.variant.split("; ").contains(&variant.name.as_str()) => {}
            Some(known) => known.variant += &format!("; {}", variant.name),
            None if has_room => stacks.push(preview),
            None => {}
        }
    }
    Ok(DryRun {
        plan: plan.name.clone(),
        hosts: sites.len(),
        variants: plan.variants.iter().map(|variant| variant.name.clone()).collect(),
        rounds,
        launches: tallies.iter().map(|tally| tally.launches).sum(),
        stacks,
        benchmarks,
    })
}

/// One benchmark's part of the schedule.
#[derive(Default)]
struct Tally {
    launches: u64,
    /// In one repeat.
    distinct: u64,
    shown: Vec<Slot>,
    lone: BTreeSet<usize>,
}

/// Also gives the number of rounds. It makes only those launches that may be shown.
fn tally(plan: &Plan, cells: &[Cell], live: &[bool]) -> (Vec<Tally>, u32) {
    let (mut tallies, mut round) = (plan.benchmarks.iter().map(|_| Tally::default()).collect_vec(), 0);
    turns(plan, cells, live, &Covered::default(), |turn| {
        let tally = &mut tallies[cells[turn.cell].benchmark];
        tally.launches += turn.launches();
        tally.distinct += if turn.repeat == 1 { turn.launches() } else { 0 };
        tally.lone.extend(&turn.lone);
        for (index, launches) in turn.rounds().enumerate() {
            round += 1;
            if turn.repeat == 1 && index < SHOWN {
                tally.shown.extend(turn.slots(round, launches.take(SHOWN)));
            }
        }
        // One place under every variant says more than twenty places under the first.
        tally.shown.sort_by_key(|slot| (slot.seats[0].site, slot.round));
        tally.shown.truncate(SHOWN);
    });
    (tallies, round)
}

fn preview(job: Job) -> Result<LaunchPreview> {
    let mut commands = Vec::new();
    for role in job.roles().into_iter().filter(|role| !matches!(role, Role::Ranks(2..))) {
        let (host, known) = (&job.sites[job.site_of(role)].host.name, job.known(role, &unknown("port")));
        for (name, template) in job.benchmark().discover.iter().filter(|_| role == Role::Run) {
            let command = format!("{name}=$({})", job.discovery(role, template, &known)?.text);
            commands.push(CommandPreview {
                role: "discover".to_owned(),
                host: host.clone(),
                env: BTreeMap::new(),
                command,
            });
        }
        let command = job.command(role, &known)?;
        commands.push(CommandPreview {
            role: role.to_string(),
            host: host.clone(),
            env: command.variables(),
            command: command.text,
        });
    }
    Ok(LaunchPreview { variant: job.plan.variants[job.cell.variant].name.clone(), place: job.place(), commands })
}

impl StackPreview {
    fn new(name: &str, variant: &str, install: &Install) -> Self {
        let mut preview = Self {
            name: name.to_owned(),
            variant: variant.to_owned(),
            prefix: install.prefix.clone(),
            container: install.image.as_ref().map(Image::describe),
            problem: None,
            sources: Vec::new(),
            steps: Vec::new(),
        };
        match &install.way {
            Way::Found => preview.steps.extend(install.check.clone().map(|check| ("check".to_owned(), check))),
            Way::Missing(advice) => preview.problem = Some(advice.clone()),
            Way::Build(recipe) => {
                preview.sources = recipe.sources.iter().map(|(_, source)| source.to_string()).collect();
                preview.container = recipe.image.as_ref().map(Image::describe);
                let name = |step: &Step| {
                    let notes = [(step.system, "as root"), (recipe.network_steps.contains(&step.name), "downloads")];
                    let notes = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| note).join(", ");
                    if notes.is_empty() { step.name.clone() } else { format!("{} ({notes})", step.name) }
                };
                preview.steps = recipe.steps.iter().map(|step| (name(step), step.run.clone())).collect();
            }
        }
        preview
    }
}

impl DryRun {
    pub fn render(&self) -> String {
        let counts = [
            count(self.variants.len(), "variant"),
            count(self.hosts, "host"),
            count(self.launches as usize, "launch"),
            count(self.rounds as usize, "round"),
        ];
        let mut lines = vec![format!("{}: {}", self.plan, counts.join(", "))];
        if self.launches > MAX_LAUNCHES {
            lines.push(format!("A run would be refused: the limit is {MAX_LAUNCHES} launches."));
        }
        for stack in &self.stacks {
            lines.push(format!(
                "stack {}",
                [&stack.name, &stack.variant].iter().filter(|part| !part.is_empty()).join(" ") + ": " + &stack.prefix
            ));
            lines.extend(stack.container.iter().map(|image| format!("    in {image}")));
            lines.extend(stack.problem.iter().map(|problem| format!("    {problem}")));
            lines.extend(stack.sources.iter().map(|source| format!("    from {source}")));
            lines.extend(
                stack.steps.iter().map(|(name, text)| format!("    {name}$ {}", text.trim().replace('\n', "\n      "))),
            );
        }
        for benchmark in &self.benchmarks {
            lines.push(format!("\n{}: {}", benchmark.name, count(benchmark.launches as usize, "launch")));
            lines.extend(benchmark.left_out.iter().map(|line| format!("  {line}")));
            // What the launch before has shown is not shown again.
            let mut shown = Vec::new();
            for launch in &benchmark.first {
                lines.push(format!("  {} {}", launch.place, launch.variant).trim_end().to_owned());
                let variables = launch.commands.iter().flat_map(|command| &command.env).unique();
                let variables = variables.map(|(name, value)| {
                    value.as_ref().map_or(format!("    unset {name}"), |value| format!("    {name}={value}"))
                });
                let (discoveries, commands): (Vec<_>, Vec<_>) =
                    launch.commands.iter().partition(|command| command.role == "discover");
                let line = |command: &&CommandPreview| {
                    format!("    {}$ {}", command.host, command.command.replace('\n', "\n      "))
                };
                let preamble = variables.chain(discoveries.iter().map(line)).collect_vec();
                lines.extend(
                    preamble.iter().filter(|line| !shown.contains(*line)).cloned().chain(commands.iter().map(line)),
                );
                shown = preamble;
            }
            if benchmark.distinct > benchmark.first.len() as u64 {
                lines.push(format!("  and {} more in each repeat", benchmark.distinct - benchmark.first.len() as u64));
            }
        }
        printable(&(lines.join("\n") + "\n"))
    }
}
