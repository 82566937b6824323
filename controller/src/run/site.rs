//! One host as a plan sees it: its names for templates and its stacks, for each variant.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::hardware::Binding;
use anyhow::Result;
use fleet_proto::facts::Facts;

use crate::inventory::{Fleet, Host};
use crate::plan::{Install, Plan, PlanVariant, host_scope};
use crate::template::{Scope, Value};

pub struct Site {
    pub host: Arc<Host>,
    pub peer_address: String,
    pub facts: Option<Facts>,
    /// Before any variant.
    scope: Scope,
    /// For each variant. An error is a template's, with this host's facts.
    pub settings: Vec<Result<Setting, String>>,
}

pub struct Setting {
    pub scope: Scope,
    /// For each of the plan's stacks. `None` where it does not apply.
    pub stacks: Vec<Option<HostStack>>,
    prefixes: Value,
}

pub struct HostStack {
    pub install: Install,
    pub state: StackState,
}

#[derive(Clone)]
pub enum StackState {
    /// No host has been asked.
    Assumed,
    Found {
        key: String,
        resolved_prefix: String,
        programs: Vec<String>,
    },
    Unusable(String),
}

impl Site {
    pub fn new(
        plan: &Plan,
        fleet: &Fleet,
        host: Arc<Host>,
        facts: Option<&Facts>,
        peer_address: String,
        rehearsal: bool,
    ) -> Self {
        let scope = host_scope(&host, facts, &fleet.label_names, rehearsal);
        let settings = plan
            .variants
            .iter()
            .map(|variant| Setting::new(plan, variant, scope.clone()).map_err(|error| format!("{error:#}")))
            .collect();
        Self { host, peer_address, facts: facts.cloned(), scope, settings }
    }

    /// A variant's scope for a launch on some of this host's devices. Vars follow the devices; stacks do not.
    pub fn scope_for(&self, plan: &Plan, variant: usize, binding: Binding) -> Result<Scope> {
        let setting = self.settings[variant].as_ref().map_err(|problem| anyhow::anyhow!("{problem}"))?;
        let Some(facts) = self.facts.as_ref().filter(|_| binding != Binding::Host) else {
            return Ok(setting.scope.clone());
        };
        let mut scope = self.scope.clone();
        binding.values(facts).into_iter().for_each(|(name, value)| scope.set(name, Value::from_serialize(value)));
        scope = plan.variant_scope(&plan.variants[variant], scope)?;
        scope.set("stacks", setting.prefixes.clone());
        Ok(scope)
    }
}

impl Setting {
    fn new(plan: &Plan, variant: &PlanVariant, scope: Scope) -> Result<Self> {
        let mut scope = plan.variant_scope(variant, scope)?;
        let (mut stacks, mut prefixes) = (Vec::new(), BTreeMap::new());
        scope.set("stacks", prefixes.clone());
        for stack in &plan.stacks {
            let install = stack.install(&scope, &plan.recipe.folder)?;
            if let Some(install) = &install {
                prefixes.insert(stack.name.clone(), Value::from_iter([("prefix", install.prefix.as_str())]));
                scope.set("stacks", prefixes.clone());
            }
            stacks.push(install.map(|install| HostStack { install, state: StackState::Assumed }));
        }
        Ok(Self { scope, stacks, prefixes: prefixes.into() })
    }

    /// Those of the stacks in `needs` that apply here, with their indices.
    pub fn needed<'a>(&'a self, needs: &'a [usize]) -> impl Iterator<Item = (usize, &'a HostStack)> {
        needs.iter().filter_map(|&index| Some((index, self.stacks[index].as_ref()?)))
    }
}
