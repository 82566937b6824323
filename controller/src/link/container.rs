//! What a task needs in order to run in a container.

use fleet_proto::container::Container;
use fleet_proto::env_change::Change;
use fleet_proto::quote;
use fleet_proto::{EnvChange, TaskSpec};
use itertools::Itertools;

use super::environment;
use crate::inventory::Host;

/// Shell text that makes these changes.
pub fn setup(changes: &[EnvChange]) -> String {
    let line = |EnvChange { name, change }: &EnvChange| match change {
        Some(Change::Set(value)) => format!("export {name}={}", quote(value)),
        Some(Change::Prepend(first)) => format!("export {name}={}\"${{{name}:+:${name}}}\"", quote(first)),
        Some(Change::Unset(_)) | None => format!("unset {name}"),
    };
    changes.iter().map(line).join("\n")
}

/// The host's own variables, less those that name places on the host.
pub fn portable_environment(host: &Host) -> impl Iterator<Item = EnvChange> + use<> {
    environment(&host.env).filter(|variable| !variable.name.ends_with("PATH") && variable.name != "HOME")
}

pub fn on(host: &Host, image: String, volumes: Vec<String>) -> Container {
    Container { image, volumes, arguments: host.container_args.clone(), ..Container::default() }
}

/// The task's variables go inside, and the engine gets the host's.
pub fn contain(spec: TaskSpec, host: &Host, container: Option<&Container>) -> TaskSpec {
    let Some(container) = container else { return spec };
    let container = Container { setup: setup(&spec.env), ..container.clone() };
    let container_json = serde_json::to_string(&container).expect("it is plain data");
    TaskSpec { env: environment(&host.env).collect(), container_json, ..spec }
}
