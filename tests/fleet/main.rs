//! Drives the real programs as a user would. Tests under `cluster` need root, and are ignored
//! unless `scripts/test` runs them.

mod cluster;
mod comparing;
mod launching;
mod plans;
mod processes;
mod stacks;
mod store;
mod support;
