//! `--resume`: goes on with a stored run where it stopped.

use anyhow::Result;
use fleet_reports::event::{Event, LaunchResult, Outcome};

use super::Recorder;
use super::earlier::{Inheritance, Seating};
use super::schedule::Slot;

pub(super) fn take_over(seating: &Seating, recorder: &mut Recorder) -> Result<Inheritance> {
    let mut inheritance = Inheritance::default();
    let mut out_of_reach = Vec::new();
    for attempt in recorder.store.run().launches() {
        let launch = &attempt.launch;
        let Some((slot, is_whole)) = seating.slot_of(launch) else { continue };
        let slot = Slot { round: launch.round, follow_up: launch.follow_up, ..slot };
        match attempt.outcome() {
            // With a partner that is now away, the measurement still stands for those that are here.
            Some(Outcome::Passed | Outcome::Failed) if !slot.seats.is_empty() => {
                drop(inheritance.kept.insert(launch.launch, slot))
            }
            None if is_whole => inheritance.in_flight.push((slot, launch.clone())),
            Some(Outcome::Lost | Outcome::Cancelled) if is_whole => {
                inheritance.owed.push(Slot { again: Some((launch.launch, launch.attempt + 1)), ..slot })
            }
            // A host that is here will be paired anew, so a later resume must not collect this as well.
            None if !slot.seats.is_empty() => out_of_reach.push((launch.launch, launch.attempt)),
            _ => {}
        }
    }
    for (launch, attempt) in out_of_reach {
        let reason = Some("one of its hosts was away when the run was resumed".to_owned());
        let at = jiff::Timestamp::now();
        recorder.record(Event::Finished(LaunchResult {
            launch,
            attempt,
            outcome: Outcome::Lost,
            reason,
            at,
            ..LaunchResult::default()
        }))?;
    }
    Ok(inheritance)
}
