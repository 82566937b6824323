use anyhow::{Result, bail};
use console::style;
use fleet_reports::render::item;
use fleet_reports::text::suggestion;
use itertools::Itertools;

use super::ConfigArgs;
use super::output::Output;
use crate::definitions::{self, Definition, explain};
use crate::exit::Exit;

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

impl List {
    pub fn run(self) -> Result<Exit> {
        let library = self.configs.library(None)?;
        let all = definitions::names(&library);
        let wanted = all.iter().filter(|(_, name)| self.name.as_ref().is_none_or(|wanted| wanted == name));
        let definitions: Vec<_> = wanted.map(|(shelf, name)| Definition::read(&library, *shelf, name)).try_collect()?;
        if let Some(name) = self.name.as_ref().filter(|_| definitions.is_empty()) {
            let names = all.iter().map(|(_, name)| name).collect_vec();
            bail!("there is no stack or benchmark `{name}`{}", suggestion(name, &names));
        }
        self.output
            .emit(&serde_json::json!({ "definitions": definitions }), || definitions.iter().map(render).join("\n"))?;
        Ok(Exit::Pass)
    }
}

fn render(Definition { kind, name, description, params, .. }: &Definition) -> String {
    let heading = item(&format!("{kind} {}: ", style(name).bold()), description.as_deref().unwrap_or_default());
    let width = params.keys().map(String::len).max().unwrap_or(0);
    params.iter().fold(heading, |text, (name, param)| text + &item(&format!("  {name:width$}  "), &explain(param)))
}
