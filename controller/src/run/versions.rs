//! Turns `all` and `latest` on a matrix axis into the versions that they stand for today.

use anyhow::{Context, Result, ensure};
use fleet_proto::facts::Facts;
use itertools::Itertools;

use crate::inventory::Host;
use crate::plan::{Plan, Source, Stack, Way, host_scope};
use crate::sources::newest;

/// The stacks whose version is a matrix axis that has this value, each with its toolchain and axis.
fn open<'a>(plan: &'a Plan, value: &str) -> impl Iterator<Item = (&'a Stack, &'a String, &'a String)> {
    let versioned = plan
        .stacks
        .iter()
        .filter_map(|stack| stack.versioned_by.as_ref().map(|(toolchain, axis)| (stack, toolchain, axis)));
    versioned.filter(move |(.., axis)| {
        plan.variants.iter().any(|variant| variant.axes.0.get(*axis).is_some_and(|own| own == value))
    })
}

pub fn are_open(plan: &Plan) -> bool {
    open(plan, "all").chain(open(plan, "latest")).next().is_some()
}

/// Arguments for `--set`. Without `online`, `latest` stays as it is.
pub async fn settings(plan: &Plan, facts: &[Facts], online: bool) -> Result<Vec<String>> {
    let mut settings = Vec::new();
    for (stack, toolchain, axis) in open(plan, "all").chain(open(plan, "latest")).unique_by(|(.., axis)| *axis) {
        let mut values = Vec::new();
        for variant in plan.variants.iter().unique_by(|variant| &variant.axes.0[axis]) {
            match variant.axes.0[axis].as_str() {
                "all" if online || !facts.is_empty() => {
                    let installed = facts
                        .iter()
                        .flat_map(|facts| &facts.toolchains)
                        .filter(|found| found.kind == *toolchain)
                        .collect_vec();
                    ensure!(!installed.is_empty(), "`{axis}: all` finds no {toolchain} on any host");
                    // A nightly goes by its build, which starts with its version.
                    let names = installed.iter().map(|found| {
                        found
                            .build
                            .as_ref()
                            .filter(|build| build.starts_with(&found.version))
                            .unwrap_or(&found.version)
                            .clone()
                    });
                    values.extend(names.sorted_by_key(|name| {
                        name.split(|letter: char| !letter.is_ascii_digit())
                            .map(|number| number.parse::<u64>().ok())
                            .collect_vec()
                    }));
                }
                "latest" if online => {
                    let scope = plan.variant_scope(
                        variant,
                        host_scope(
                            &Host::default(),
                            Some(facts.first().unwrap_or(&Facts::default())),
                            &Default::default(),
                            false,
                        ),
                    )?;
                    let sources = match stack
                        .install(&scope, &plan.recipe.folder, Default::default())?
                        .map(|install| install.way)
                    {
                        Some(Way::Build(recipe)) => recipe.sources,
                        _ => Vec::new(),
                    };
                    let url = sources.iter().find_map(|(_, source)| {
                        if let Source::Archive { url, .. } = source { Some(url) } else { None }
                    });
                    values.push(
                        newest(url.with_context(|| format!("{} has no `latest`", stack.name))?)
                            .await
                            .with_context(|| format!("cannot find the latest {toolchain}"))?,
                    );
                }
                value => values.push(value.to_owned()),
            }
        }
        settings.push(format!("{axis}={}", values.iter().unique().join(",")));
    }
    Ok(settings)
}
