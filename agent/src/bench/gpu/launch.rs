//! How long it takes to launch a kernel that does next to nothing.

use anyhow::{Result, ensure};

use super::kernel::Counter;
use super::runtime::Runtime;
use super::timing::median_seconds;
use super::{Options, SUSPECT_THE_GPU};
use crate::bench::Figure;

#[derive(clap::Args)]
pub struct Launch {
    #[command(flatten)]
    options: Options,
}

impl Launch {
    pub fn run(self) -> Result<()> {
        let runtime = Runtime::load(self.options.vendor)?;
        let gpu = runtime.gpu(0)?;
        let counter = Counter::load(&gpu)?;
        let mut launched = 0;
        for (case, waits) in [("mode=queued", false), ("mode=waited", true)] {
            let step = || {
                launched += 1;
                counter.launch()?;
                if waits { gpu.wait() } else { Ok(()) }
            };
            // The count covers the warm-up too, so there is nothing to erase.
            let seconds = median_seconds(self.options.duration, step, || gpu.wait(), || Ok(()))?;
            let ran = counter.read()?;
            ensure!(
                ran == launched,
                "data error: {launched} kernels were launched, and the GPU counted {ran}; {SUSPECT_THE_GPU}"
            );
            Figure { metric: "latency", value: seconds * 1e6, unit: "us", case, size_bytes: None }.print()?;
        }
        Ok(())
    }
}
