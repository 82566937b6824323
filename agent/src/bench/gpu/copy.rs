//! The bandwidth of copies to, from, within and between GPUs, with every byte verified.

use anyhow::{Context, Result, ensure};

use super::runtime::{Buffer, Gpu, Pinned, Runtime};
use super::timing::median_seconds;
use super::{Options, SUSPECT_THE_GPU, noise};
use crate::bench::Figure;

#[derive(clap::Args)]
pub struct Copies {
    #[command(flatten)]
    options: Options,
    /// Bytes in one copy
    #[arg(long, num_args = 1.., required = true, value_parser = clap::value_parser!(u64).range(1..))]
    sizes: Vec<u64>,
    /// Copy between devices 0 and 1, instead of to, from and within device 0
    #[arg(long)]
    peer: bool,
}

impl Copies {
    pub fn run(self) -> Result<()> {
        let runtime = Runtime::load(self.options.vendor)?;
        let own = runtime.gpu(0)?;
        let peer = self.peer.then(|| runtime.gpu(1)).transpose()?;
        if let Some(peer) = &peer {
            own.reach(peer)?;
            peer.reach(&own)?;
        }
        for &size in &self.sizes {
            let bytes = usize::try_from(size)?;
            // A device copy both reads and writes that device's memory, and is counted as `memory` counts one.
            let report = |path: &str, passes: f64, seconds: Result<f64>| {
                let case = format!("path={path}");
                let value = passes * size as f64 / seconds.with_context(|| format!("{case}, {size} bytes"))? / 1e9;
                Figure { metric: "bandwidth", value, unit: "GB/s", case: &case, size_bytes: Some(size) }.print()
            };
            // Each path has its own data, so that what an earlier one left in memory cannot pass for it.
            if let Some(peer) = &peer {
                report("to-peer", 1.0, self.between(&own, peer, bytes, 0))?;
                report("from-peer", 1.0, self.between(peer, &own, bytes, 1))?;
            } else {
                report("host-to-device", 1.0, self.upload(&own, bytes, 2))?;
                report("device-to-host", 1.0, self.download(&own, bytes, 3))?;
                report("within-device", 2.0, self.between(&own, &own, bytes, 4))?;
            }
        }
        Ok(())
    }

    fn upload(&self, gpu: &Gpu, bytes: usize, stream: u64) -> Result<f64> {
        let (source, target) = staged(gpu, bytes, stream)?;
        let seconds =
            median_seconds(self.options.duration, || source.upload(&target), || gpu.wait(), || target.fill(0))?;
        drop(source);
        verify_device(gpu, &target, bytes, stream)?;
        Ok(seconds)
    }

    fn download(&self, gpu: &Gpu, bytes: usize, stream: u64) -> Result<f64> {
        let (target, source) = staged(gpu, bytes, stream)?;
        let target = std::cell::RefCell::new(target);
        let spoil = || target.borrow_mut().contents().map(|contents| contents.fill(0));
        let seconds =
            median_seconds(self.options.duration, || target.borrow().download(&source), || gpu.wait(), spoil)?;
        verify(target.into_inner().contents()?, stream)?;
        Ok(seconds)
    }

    fn between(&self, from: &Gpu, to: &Gpu, bytes: usize, stream: u64) -> Result<f64> {
        let ((_, source), target) = (staged(from, bytes, stream)?, to.buffer(bytes)?);
        let wait = || from.wait().and_then(|()| to.wait());
        let seconds = median_seconds(self.options.duration, || source.copy_to(&target), wait, || target.fill(0))?;
        verify_device(to, &target, bytes, stream)?;
        Ok(seconds)
    }
}

/// The same random bytes on the host and on the device.
fn staged<'a>(gpu: &'a Gpu, bytes: usize, stream: u64) -> Result<(Pinned<'a>, Buffer<'a>)> {
    // The device first: it refuses a size that is too large, where the host might swap.
    let (device, mut host) = (gpu.buffer(bytes)?, gpu.pinned(bytes)?);
    for (index, word) in host.contents()?.chunks_mut(size_of::<u64>()).enumerate() {
        word.copy_from_slice(&noise(stream, index).to_le_bytes()[..word.len()]);
    }
    host.upload(&device)?;
    Ok((host, device))
}

fn verify_device(gpu: &Gpu, buffer: &Buffer, bytes: usize, stream: u64) -> Result<()> {
    let mut host = gpu.pinned(bytes)?;
    host.download(buffer)?;
    verify(host.contents()?, stream)
}

fn verify(contents: &[u8], stream: u64) -> Result<()> {
    let words = contents.chunks(size_of::<u64>()).enumerate();
    let wrong = words.filter(|(index, word)| !noise(stream, *index).to_le_bytes().starts_with(word)).count();
    ensure!(
        wrong == 0,
        "data error: the copy differs from its source in {wrong} of its 8-byte words; {SUSPECT_THE_GPU}"
    );
    Ok(())
}
