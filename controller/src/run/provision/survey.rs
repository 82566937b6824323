//! What one host has already, and so which of the stacks are still worth building for it.

use std::collections::{BTreeSet, HashMap};

use fleet_proto::EnvChange;
use fleet_proto::stack::{Identity, Request};
use itertools::Itertools;

use crate::link::{HostError, Link, StackError};
use crate::plan::{Install, Plan, Way};
use crate::run::command::stack_changes;
use crate::run::site::{Setting, Site, StackState};
use crate::sources::digest;

#[derive(Default)]
pub struct Survey {
    /// For each variant, the stacks that must be on this host.
    pub wanted: Vec<BTreeSet<usize>>,
    /// By variant and stack: the programs and headers that a build here would lack.
    pub missing: HashMap<(usize, usize), Vec<String>>,
    /// The same for stacks that cannot be built anyway, so that the user hears all of it at once.
    pub missing_for_blocked: Vec<String>,
}

/// A stack, and all that it takes to build it.
pub fn closure(plan: &Plan, stacks: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
    let mut all: BTreeSet<usize> = stacks.into_iter().collect();
    for index in (0..plan.stacks.len()).rev() {
        if all.contains(&index) {
            all.extend(&plan.stacks[index].build_needs);
        }
    }
    all
}

/// Sets of stacks that are of use only if all of them are there.
fn purposes(plan: &Plan, setting: &Setting) -> Vec<Vec<usize>> {
    let benchmarks = plan
        .benchmarks
        .iter()
        .filter(|benchmark| plan.build_only || benchmark.may_run(&setting.scope))
        .map(|benchmark| benchmark.needs.clone());
    let for_themselves = plan.standalone_stacks.iter().filter(|&&stack| setting.stacks[stack].is_some());
    let mut purposes =
        benchmarks.chain(for_themselves.map(|&stack| [&plan.stacks[stack].needs[..], &[stack]].concat())).collect_vec();
    purposes.iter_mut().for_each(|stacks| stacks.retain(|&stack| setting.stacks[stack].is_some()));
    purposes
}

/// Asks each distinct question once.
struct Asker<'a> {
    link: &'a Link,
    answers: HashMap<String, Result<serde_json::Value, String>>,
}

impl Asker<'_> {
    async fn ask<T: serde::de::DeserializeOwned>(
        &mut self,
        request: Request,
        env: Vec<EnvChange>,
    ) -> Result<Result<T, String>, HostError> {
        let question = format!("{request:?} {env:?}");
        if !self.answers.contains_key(&question) {
            let answer = match self.link.ask(&request, env).await {
                Err(StackError::Host(error)) => return Err(error),
                Err(StackError::Failed(problem)) => Err(problem),
                Ok(answer) => Ok(answer),
            };
            self.answers.insert(question.clone(), answer);
        }
        Ok(self.answers[&question]
            .clone()
            .and_then(|answer| serde_json::from_value(answer).map_err(|error| error.to_string())))
    }
}

pub async fn survey(plan: &Plan, site: &mut Site, link: &Link) -> Result<Survey, HostError> {
    let (mut survey, mut asker) = (Survey::default(), Asker { link, answers: HashMap::new() });
    for (variant, setting) in site.settings.iter_mut().enumerate() {
        let Ok(setting) = setting else {
            survey.wanted.push(BTreeSet::new());
            continue;
        };
        let purposes = purposes(plan, setting);
        for index in closure(plan, purposes.concat()) {
            let Some(install) = setting.stacks[index].as_ref().map(|stack| stack.install.clone()) else { continue };
            let found = setting
                .needed(&plan.stacks[index].build_needs)
                .filter(|(_, stack)| matches!(stack.state, StackState::Found { .. }));
            let env = found.flat_map(|(_, stack)| stack_changes(&stack.install)).collect_vec();
            let state = match &install.way {
                Way::Missing(advice) => StackState::Unusable(advice.clone()),
                Way::Found => inspect(&mut asker, &install, env).await?,
                Way::Build(recipe) if recipe.programs.is_empty() && recipe.headers.is_empty() => continue,
                Way::Build(recipe) => {
                    let missing = asker
                        .ask(
                            Request::Missing { programs: recipe.programs.clone(), headers: recipe.headers.clone() },
                            env,
                        )
                        .await?;
                    survey.missing.insert((variant, index), missing.unwrap_or_default());
                    continue;
                }
            };
            setting.stacks[index].as_mut().expect("it applies").state = state;
        }

        let is_unusable = |stack: &usize| {
            setting.stacks[*stack].as_ref().is_some_and(|stack| matches!(stack.state, StackState::Unusable(_)))
        };
        let (blocked, viable): (Vec<_>, Vec<_>) =
            purposes.into_iter().partition(|stacks| closure(plan, stacks.iter().copied()).iter().any(is_unusable));
        let in_use = closure(plan, viable.concat());
        for index in closure(plan, blocked.concat()).difference(&in_use) {
            survey.missing_for_blocked.extend(survey.missing.get(&(variant, *index)).cloned().unwrap_or_default());
            if let Some(stack) =
                setting.stacks[*index].as_mut().filter(|stack| matches!(stack.state, StackState::Assumed))
            {
                stack.state = StackState::Blocked;
            }
        }
        survey.wanted.push(viable.concat().into_iter().collect());
    }
    Ok(survey)
}

async fn inspect(asker: &mut Asker<'_>, install: &Install, mut env: Vec<EnvChange>) -> Result<StackState, HostError> {
    env.extend(stack_changes(install));
    Ok(
        match asker.ask(Request::Inspect { prefix: install.prefix.clone(), check: install.check.clone() }, env).await? {
            Ok(Identity { prefix, fingerprint, programs }) => StackState::Found {
                key: digest(&[&prefix, &fingerprint]),
                resolved_prefix: prefix,
                programs,
                sources: Vec::new(),
            },
            Err(problem) => StackState::Unusable(problem),
        },
    )
}
