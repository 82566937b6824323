//! Goes through a plan without any host: to find its mistakes first, and for `--dry-run`.

mod preview;
mod rehearsal;
mod render;
mod tally;

use std::sync::Arc;

use fleet_proto::facts::Facts;

use super::site::Site;
use crate::inventory::{Fleet, Host};
use crate::plan::Plan;
pub use preview::dry_run;
pub use rehearsal::rehearse;

/// How many of a benchmark's launches are shown, and how many stacks.
const SHOWN: usize = 20;

/// A host as far as it is known without asking it.
fn site(plan: &Plan, fleet: &Fleet, host: &Arc<Host>, facts: Option<&Facts>) -> Site {
    let peer_address = host.peer_address.as_ref().unwrap_or(&host.address).clone();
    Site::new(plan, fleet, host.clone(), facts, peer_address, true)
}
