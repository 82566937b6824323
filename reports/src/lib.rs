//! Parses output, stores runs, and computes and renders reports. Has never heard of SSH.

pub mod compare;
pub mod diagnose;
pub mod event;
pub mod export;
pub mod finding;
mod frames;
pub mod hostlist;
pub mod parse;
pub mod render;
pub mod run;
pub mod store;
pub mod summary;
mod telemetry;
pub mod text;
pub mod units;
