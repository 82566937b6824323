//! Times asynchronous work by the host's clock, in batches that end when the GPU has done them.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bench::quantile;

/// Long enough to hide the one wait at its end, which takes microseconds.
const BATCH: Duration = Duration::from_millis(20);
const MIN_BATCHES: usize = 5;

/// The median time of one `step`, after a warm-up. `spoil` then erases the warm-up's result, so that
/// what the caller verifies is the work that was timed.
pub fn median_seconds(
    duration: Duration,
    mut step: impl FnMut() -> Result<()>,
    wait: impl Fn() -> Result<()>,
    spoil: impl FnOnce() -> Result<()>,
) -> Result<f64> {
    let mut batch = |steps: u64| -> Result<Duration> {
        wait()?;
        let started = Instant::now();
        (0..steps).try_for_each(|_| step())?;
        wait()?;
        Ok(started.elapsed())
    };

    // The first step may load code for seconds, which says nothing of the rest.
    batch(1)?;
    let (mut steps, warming) = (1, Instant::now());
    loop {
        if batch(steps)? < BATCH {
            steps *= 2;
        } else if warming.elapsed() >= duration / 4 {
            break;
        }
    }
    spoil()?;

    let (mut seconds, started) = (Vec::new(), Instant::now());
    while seconds.len() < MIN_BATCHES || started.elapsed() < duration {
        seconds.push(batch(steps)?.as_secs_f64() / steps as f64);
    }
    Ok(quantile(&mut seconds, 0.5))
}
