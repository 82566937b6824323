//! Works out where each benchmark can run under each variant, and why not elsewhere. Pure.

use std::collections::BTreeMap;

use anyhow::Result;
use fleet_reports::event::{Event, Method, Omission};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::command::{End, Role, render};
use super::site::{Setting, Site, StackState};
use crate::plan::{Benchmark, Plan, evaluate_env};
use crate::template::{Scope, Value, unknown};

/// One benchmark under one variant.
pub struct Cell {
    pub benchmark: usize,
    pub variant: usize,
    /// For each site, the benchmark's scope if it can run there.
    pub scopes: Vec<Option<Scope>>,
    /// The values for each launch of one repeat.
    pub each: Vec<Vec<(String, Value)>>,
}

impl Cell {
    pub fn each_name(&self, each: usize) -> String {
        self.each[each].iter().map(|(name, value)| format!("{name}={value}")).join(",")
    }
}

enum Standing {
    DoesNotApply,
    /// Its stack's own event says why.
    Blocked,
    Lacks(String),
    Ready(Scope, BTreeMap<String, String>),
}

/// The cells, and the events that account for all that will not be launched.
pub fn cells(plan: &Plan, sites: &[Site]) -> (Vec<Cell>, Vec<Event>) {
    let (mut cells, mut events) = (Vec::new(), Vec::new());
    for ((benchmark_index, benchmark), (variant_index, variant)) in
        plan.benchmarks.iter().enumerate().cartesian_product(plan.variants.iter().enumerate())
    {
        let mut cell = Cell {
            benchmark: benchmark_index,
            variant: variant_index,
            scopes: vec![None; sites.len()],
            each: Vec::new(),
        };
        let mut method: Option<BTreeMap<String, String>> = None;
        for (index, site) in sites.iter().enumerate() {
            let mut place = || {
                let setting = site.settings[variant_index].as_ref().map_err(|problem| anyhow::anyhow!("{problem}"))?;
                let standing = standing(benchmark, setting)?;
                if !matches!(standing, Standing::DoesNotApply) {
                    method.get_or_insert_default();
                }
                let (scope, params) = match standing {
                    Standing::Ready(scope, params) => (scope, params),
                    Standing::Lacks(problem) => anyhow::bail!(problem),
                    Standing::DoesNotApply | Standing::Blocked => return Ok(()),
                };
                // The first host speaks for all, so that both ends of a pair agree on `each`.
                if cell.each.is_empty() {
                    let each = benchmark.each(&scope)?;
                    method =
                        Some(settings(plan, benchmark, End { site, setting, scope: &scope, each: &each[0] }, params)?);
                    cell.each = each;
                }
                cell.scopes[index] = Some(scope);
                Ok(())
            };
            if let Err(error) = place() {
                let (benchmark, variant, host) = (benchmark.name.clone(), variant.name.clone(), site.host.name.clone());
                events.push(Event::Unmeasured(Omission { benchmark, variant, host, reason: format!("{error:#}") }));
            }
        }
        events.extend(method.map(|settings| {
            Event::Applies(Method { benchmark: benchmark.name.clone(), variant: variant.name.clone(), settings })
        }));
        cells.extend((!cell.each.is_empty()).then_some(cell));
    }
    (cells, events)
}

fn standing(benchmark: &Benchmark, setting: &Setting) -> Result<Standing> {
    let Some(bound) = benchmark.bind(&setting.scope)? else { return Ok(Standing::DoesNotApply) };
    let stacks = setting.needed(&benchmark.needs).map(|(_, stack)| stack).collect_vec();
    if stacks.iter().any(|stack| matches!(stack.state, StackState::Unusable(_))) {
        return Ok(Standing::Blocked);
    }
    let lacks = |state: &StackState, program: &String| matches!(state, StackState::Found { programs, .. } if !programs.contains(program));
    if let Some(program) = benchmark
        .from_stack
        .iter()
        .find(|program| !stacks.is_empty() && stacks.iter().all(|stack| lacks(&stack.state, program)))
    {
        let prefixes = stacks.iter().map(|stack| &stack.install.prefix).join(" or ");
        return Ok(Standing::Lacks(format!(
            "there is no bin/{program} in {prefixes}; `from_stack: []` allows the host's own"
        )));
    }
    Ok(Standing::Ready(bound.scope, bound.params))
}

/// What a comparison of two runs lists if it differs.
fn settings(
    plan: &Plan,
    benchmark: &Benchmark,
    end: End,
    mut settings: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let (peer, port) = (unknown("peer"), unknown("port"));
    if settings.is_empty() {
        let command = render(plan, benchmark, Role::Run, &end, Some(&peer), Some(&port))?.text;
        settings.insert("command".to_owned(), fleet_reports::text::excerpt(&command.split_whitespace().join(" ")));
    } else {
        let text = format!("{}\n{}", benchmark.server.as_ref().map_or("", |(server, _)| server), benchmark.run.value);
        settings.insert("definition".to_owned(), hex::encode(&Sha256::digest(text)[..4]));
    }
    let scope = end.full_scope(Some(&peer), Some(&port));
    let env = evaluate_env(&plan.env, &end.setting.scope)?.into_iter().chain(evaluate_env(&benchmark.env, &scope)?);
    settings.extend(env.filter_map(|(name, value)| Some((format!("${name}"), value?))));
    Ok(settings)
}
