//! How a task or a build's step runs in a container. It travels as JSON.

use serde::{Deserialize, Serialize};

/// Names `podman`, `docker` or a path to either. Without it the agent takes the first that it finds.
pub const ENGINE_VARIABLE: &str = "FLEET_CONTAINER_ENGINE";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub image: String,
    /// As `--volume` takes them.
    pub volumes: Vec<String>,
    /// More for the engine's `run`.
    pub arguments: Vec<String>,
    /// Shell text that sets the variables, on top of the image's own.
    pub setup: String,
    /// Pass the host's GPUs and RDMA devices.
    pub devices: bool,
}

/// The image that the build in this cache folder yields.
pub fn image_of_slot(slot: &str) -> String {
    format!("localhost/fleetctl:{}", slot.rsplit('/').next().unwrap_or(slot))
}
