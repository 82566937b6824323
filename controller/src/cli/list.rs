use anyhow::{Result, bail};
use console::style;
use fleet_reports::render::item;
use fleet_reports::text::suggestion;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::ConfigArgs;
use super::output::Output;
use crate::exit::Exit;
use crate::library::{Library, Shelf};
use crate::plan::{BenchmarkKeys, Param, StackKeys};
use crate::yaml::Located;

/// Show the stacks and benchmarks that a plan can use, with their parameters
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl list tcp")]
pub struct List {
    /// Only this one
    name: Option<String>,
    #[command(flatten)]
    configs: ConfigArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Definition {
    kind: &'static str,
    name: String,
    description: Option<String>,
    params: IndexMap<String, Param>,
}

impl List {
    pub fn run(self) -> Result<Exit> {
        let library = self.configs.library(None)?;
        let all = [Shelf::Stacks, Shelf::Benchmarks]
            .into_iter()
            .flat_map(|shelf| library.names(shelf).into_iter().map(move |name| (shelf, name)))
            .collect_vec();
        let mut definitions = Vec::new();
        for (shelf, name) in all.iter().filter(|(_, name)| self.name.as_ref().is_none_or(|wanted| wanted == name)) {
            let source = library.find(*shelf, name)?;
            let (kind, description, params) = match shelf {
                Shelf::Stacks => source.parse().and_then(|keys: StackKeys| {
                    Ok(("stack", keys.description.clone(), inherited(keys, &library, 0)?))
                })?,
                Shelf::Benchmarks => {
                    source.parse().map(|keys: BenchmarkKeys| ("benchmark", keys.description, keys.params))?
                }
            };
            definitions.push(Definition {
                kind,
                name: name.clone(),
                description,
                params: params.into_iter().map(|(name, Located { value, .. })| (name, value)).collect(),
            });
        }
        if let Some(name) = self.name.as_ref().filter(|_| definitions.is_empty()) {
            bail!(
                "there is no stack or benchmark `{name}`{}",
                suggestion(name, &all.iter().map(|(_, name)| name).collect_vec())
            );
        }
        self.output.emit(&serde_json::json!({ "definitions": definitions }), || {
            definitions.iter().map(Definition::render).join("\n")
        })?;
        Ok(Exit::Pass)
    }
}

/// With those of the recipes that it uses, less the ones that it fills in itself.
fn inherited(keys: StackKeys, library: &Library, depth: usize) -> Result<IndexMap<String, Located<Param>>> {
    let base = keys
        .uses
        .filter(|_| depth < 8)
        .map(|uses| inherited(library.find(Shelf::Stacks, &uses)?.parse()?, library, depth + 1))
        .transpose()?;
    let open = base
        .into_iter()
        .flatten()
        .filter(|(name, _)| !keys.with.contains_key(name) && !keys.params.contains_key(name))
        .collect_vec();
    Ok(keys.params.into_iter().chain(open).collect())
}

impl Definition {
    fn render(&self) -> String {
        let mut text = item(
            &format!("{} {}: ", self.kind, style(&self.name).bold()),
            self.description.as_deref().unwrap_or_default(),
        );
        let width = self.params.keys().map(String::len).max().unwrap_or(0);
        for (name, param) in &self.params {
            let choices = (!param.choices.is_empty()).then(|| format!("One of {}.", param.choices.join(", ")));
            let fixed_default = Some(param.default.to_string().replace('"', ""))
                .filter(|text| !param.default.is_null() && !text.contains("{{"));
            let default = if param.required {
                Some("Required.".to_owned())
            } else {
                fixed_default.map(|text| format!("Default: {text}."))
            };
            text += &item(
                &format!("  {name:width$}  "),
                &[format!("{}.", param.help)].into_iter().chain(choices).chain(default).join(" "),
            );
        }
        text
    }
}
