//! What a probe says about a host. A value that could not be read is absent, never zero.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub hostname: String,
    pub os: Option<String>,
    pub kernel: Option<String>,
    pub cpu: Cpu,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    pub arch: String,
    pub model: Option<String>,
    pub cores: Option<u32>,
    pub threads: Option<u32>,
}
