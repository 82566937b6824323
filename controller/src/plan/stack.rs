//! A stack: software that benchmarks get on their paths.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::params::Params;
use super::{Definitions, Env, StackKeys, evaluate_env, needed};
use crate::library::Shelf;
use crate::template::{Scope, Template};
use crate::yaml::Located;

pub struct Stack {
    pub name: String,
    /// Indices of stacks above, with those that they need.
    pub needs: Vec<usize>,
    when: Option<Template>,
    params: Params,
    definition_when: Option<Template>,
    prefix: Template,
    env: Env,
    check: Option<Template>,
}

/// A stack as one variant wants it on one host.
#[derive(Clone, PartialEq)]
pub struct Install {
    pub prefix: String,
    pub exports: BTreeMap<String, Option<String>>,
    /// Shell text that fails if the install is not usable.
    pub check: Option<String>,
}

impl Stack {
    pub(super) fn new(
        Located { origin, value: entry }: Located<StackKeys>,
        definitions: &mut Definitions,
        above: &[Stack],
    ) -> Result<Self> {
        let base: StackKeys =
            entry.uses.as_ref().map(|uses| definitions.read(Shelf::Stacks, uses)).transpose()?.unwrap_or_default();
        let name = entry
            .name
            .or(entry.uses.map(|uses| uses.value))
            .ok_or_else(|| origin.error("a stack needs `uses` or `name`"))?;
        if above.iter().any(|stack| stack.name == name) {
            return Err(origin.error(format!("there are two stacks called `{name}`; give each its own `name`")));
        }
        Ok(Self {
            name,
            needs: needed(entry.needs.or(base.needs).as_deref(), above)?,
            when: entry.when,
            params: Params::new(base.params.into_iter().chain(entry.params).collect(), entry.with, &origin)?,
            definition_when: base.when,
            prefix: entry.prefix.or(base.prefix).ok_or_else(|| origin.error("a stack needs `uses` or `prefix`"))?,
            env: base.env.into_iter().chain(entry.env).collect(),
            check: entry.check.or(base.check),
        })
    }

    /// `None` where the stack does not apply.
    pub fn install(&self, scope: &Scope, plan_folder: &Path) -> Result<Option<Install>> {
        if !scope.holds(self.when.as_ref())? {
            return Ok(None);
        }
        let (mut scope, _) = self.params.bind(scope)?;
        if !scope.holds(self.definition_when.as_ref())? {
            return Ok(None);
        }
        let written = scope.text(&self.prefix)?;
        if written.is_empty() || written.starts_with('~') || written.contains(':') {
            return Err(self.prefix.origin.error(format!(
                "the prefix `{written}` of stack {} must be a path without `:` or a leading `~`",
                self.name
            )));
        }
        let prefix = plan_folder.join(written).components().collect::<std::path::PathBuf>().display().to_string();
        scope.set("prefix", prefix.as_str());
        let check = self.check.as_ref().map(|check| scope.shell(check)).transpose()?;
        Ok(Some(Install { exports: evaluate_env(&self.env, &scope)?, check, prefix }))
    }
}
