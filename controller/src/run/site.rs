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
    prefixes: BTreeMap<String, Value>,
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
        sources: Vec<String>,
    },
    /// Something that it needs has failed, and has been reported.
    Blocked,
    Unusable(String),
}

impl Site {
    /// A launch's own device and its second, each empty if it has none.
    pub fn device_names(&self, binding: Binding) -> (String, String) {
        self.facts.as_ref().map(|facts| binding.names(facts)).unwrap_or_default()
    }

    pub fn new(
        plan: &Plan,
        fleet: &Fleet,
        host: Arc<Host>,
        facts: Option<&Facts>,
        peer_address: String,
        rehearsal: bool,
    ) -> Self {
        let mut scope = host_scope(&host, facts, &fleet.label_names, rehearsal);
        scope.set("host_count", fleet.hosts.len());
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
        let mut setting = Self {
            scope: plan.variant_scope(variant, scope)?,
            stacks: plan.stacks.iter().map(|_| None).collect(),
            prefixes: BTreeMap::new(),
        };
        setting.scope.set("stacks", setting.prefixes.clone());
        for (index, stack) in plan.stacks.iter().enumerate() {
            setting.place(plan, index, &format!("<{}>", stack.name))?;
        }
        Ok(setting)
    }

    /// Writes a stack out from those above it. `built_prefix` is where it goes if it has to be built.
    pub fn place(&mut self, plan: &Plan, index: usize, built_prefix: &str) -> Result<Option<Install>> {
        let (stack, mut scope) = (&plan.stacks[index], self.scope.clone());
        let needs = self.needed(&stack.build_needs).flat_map(|(need, here)| {
            [&plan.stacks[need].kind, &plan.stacks[need].name].map(|name| (name.as_str(), here.install.prefix.as_str()))
        });
        scope.set("needs", Value::from_iter(needs));
        let Some(install) = stack.install(&scope, &plan.recipe.folder, built_prefix)? else { return Ok(None) };

        self.prefixes.insert(stack.name.clone(), Value::from_iter([("prefix", install.prefix.as_str())]));
        self.scope.set("stacks", self.prefixes.clone());
        let state = self.stacks[index].take().map_or(StackState::Assumed, |earlier| earlier.state);
        self.stacks[index] = Some(HostStack { install: install.clone(), state });
        Ok(Some(install))
    }

    /// Those of the stacks in `needs` that apply here, with their indices.
    pub fn needed<'a>(&'a self, needs: &'a [usize]) -> impl Iterator<Item = (usize, &'a HostStack)> {
        needs.iter().filter_map(|&index| Some((index, self.stacks[index].as_ref()?)))
    }
}
