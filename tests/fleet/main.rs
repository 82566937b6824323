//! Drives the real programs as a user would. Tests that need root or further tools are ignored
//! unless `scripts/test` runs them.

mod archives;
mod browser;
mod building;
mod checking;
mod cluster;
mod comparing;
mod corpus;
mod definitions;
mod devices;
mod diagnosing;
mod fabric;
mod floods;
mod formats;
mod gpus;
mod guests;
mod importing;
mod inventories;
mod launching;
mod limits;
mod peers;
mod plans;
mod probing;
mod processes;
mod recipes;
mod resuming;
mod secrets;
mod server;
mod sources;
mod stacks;
mod store;
mod superbench;
mod support;
mod trends;
mod vendors;
