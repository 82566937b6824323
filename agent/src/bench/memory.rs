//! Host memory bandwidth, counted as STREAM counts it: the bytes that the program reads and writes.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{Figure, in_parallel, quantile};

/// Several times any core's share of any cache.
const DEFAULT_BYTES_PER_THREAD: u64 = 48 << 20;
const DEFAULT_LEAST_BYTES: u64 = 384 << 20;
const MIN_PASSES: usize = 3;

#[derive(clap::Args)]
pub struct Memory {
    /// Bytes in all, over all threads
    #[arg(long)]
    size: Option<u64>,
    /// Default: one for each CPU that we may use
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// How long to measure each kernel
    #[arg(long, default_value = "500ms", value_parser = humantime::parse_duration)]
    duration: Duration,
}

#[derive(Clone, Copy)]
enum Kernel {
    Read,
    Copy,
    Triad,
}

/// With each one's case, and how many arrays it touches.
const KERNELS: [(Kernel, &str, usize); 3] =
    [(Kernel::Read, "kernel=read", 1), (Kernel::Copy, "kernel=copy", 2), (Kernel::Triad, "kernel=triad", 3)];

impl Memory {
    pub fn run(self) -> Result<()> {
        let allowed = sched_getaffinity(None)?;
        let cpus: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        let threads = self.threads.map_or(cpus.len(), usize::from);
        let bytes = self.bytes(threads)?;
        let length = bytes as usize / threads / 3 / size_of::<f64>();
        ensure!(length > 0, "{bytes} bytes are too few for {threads} threads; raise `size`, or lower `threads`");

        let (barrier, enough) = (Barrier::new(threads), AtomicBool::new(false));
        let mut passes = in_parallel(0..threads, |thread| {
            // Bound before the first touch, which puts each page on this thread's NUMA node.
            let mut only = CpuSet::new();
            only.set(cpus[thread * cpus.len() / threads]);
            let bound = sched_setaffinity(None, &only);
            let mut arrays = Arrays::new(length);
            let timed = KERNELS.map(|(kernel, ..)| {
                let seconds = self.time_passes(|| arrays.run(kernel), thread == 0, &barrier, &enough);
                arrays.is_right(kernel).then_some(seconds)
            });
            // Only now: a thread that left early would strand the others at the barrier.
            bound?;
            ensure!(
                timed.iter().all(Option::is_some),
                "data error: memory did not hold what was written to it; test this host's memory"
            );
            Ok(timed.map(Option::unwrap_or_default))
        })?;

        for ((_, case, arrays), seconds) in KERNELS.into_iter().zip(&mut passes[0]) {
            let moved = arrays * length * size_of::<f64>() * threads;
            Figure {
                metric: "bandwidth",
                value: moved as f64 / quantile(seconds, 0.5) / 1e9,
                unit: "GB/s",
                case,
                size_bytes: self.size,
            }
            .print()?;
        }
        Ok(())
    }

    fn bytes(&self, threads: usize) -> Result<u64> {
        let mut system = sysinfo::System::new()?;
        system.refresh_memory();
        let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        let bytes =
            self.size.unwrap_or((DEFAULT_BYTES_PER_THREAD * threads as u64).max(DEFAULT_LEAST_BYTES).min(total / 4));
        let available = system.available_memory().min(total);
        ensure!(bytes < available, "{bytes} bytes are more than the {available} available; lower `size`");
        Ok(bytes)
    }

    /// Each pass lasts until the slowest thread has done it. One thread says when to stop.
    fn time_passes(&self, mut pass: impl FnMut(), decides: bool, barrier: &Barrier, enough: &AtomicBool) -> Vec<f64> {
        let mut seconds = Vec::new();
        barrier.wait();
        let started = Instant::now();
        loop {
            let pass_started = Instant::now();
            pass();
            barrier.wait();
            seconds.push(pass_started.elapsed().as_secs_f64());
            if decides {
                enough.store(seconds.len() >= MIN_PASSES && started.elapsed() > self.duration, Ordering::Relaxed);
            }
            barrier.wait();
            if enough.load(Ordering::Relaxed) {
                return seconds;
            }
        }
    }
}

struct Arrays {
    target: Vec<f64>,
    first: Vec<f64>,
    second: Vec<f64>,
    checksum: u64,
}

impl Arrays {
    fn new(length: usize) -> Self {
        Self {
            target: vec![-1.0; length],
            first: (0..length).map(|index| index as f64).collect(),
            second: vec![2.0; length],
            checksum: 0,
        }
    }

    fn run(&mut self, kernel: Kernel) {
        let Self { target, first, second, checksum } = black_box(self);
        match kernel {
            Kernel::Read => *checksum = first.iter().fold(0, |sum, value| sum.wrapping_add(value.to_bits())),
            Kernel::Copy => target.copy_from_slice(first),
            Kernel::Triad => {
                target.iter_mut().zip(first.iter().zip(second)).for_each(|(out, (x, y))| *out = *x + 3.0 * *y)
            }
        }
    }

    fn is_right(&self, kernel: Kernel) -> bool {
        let holds = |offset: f64| self.target.iter().enumerate().all(|(index, value)| *value == index as f64 + offset);
        match kernel {
            Kernel::Read => {
                self.checksum
                    == (0..self.first.len()).fold(0, |sum: u64, index| sum.wrapping_add((index as f64).to_bits()))
            }
            Kernel::Copy => holds(0.0),
            Kernel::Triad => holds(6.0),
        }
    }
}
