//! GPU benchmarks, each written once over the CUDA driver and the HIP runtime.
//!
//! `library`, `runtime`, `kernel` and `blas` wrap the vendors' libraries and hold all the unsafe code.
//! tests/stand-ins/cuda.c and hip.c hold their names, types and constants to the real headers.

mod blas;
mod copy;
mod gemm;
mod kernel;
mod launch;
mod library;
mod precision;
mod runtime;
mod timing;

pub use copy::Copies;
pub use gemm::Gemm;
pub use launch::Launch;

/// Ends each message about a wrong result.
const SUSPECT_THE_GPU: &str = "look for this GPU's errors with `fleetctl check`";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    fn pick<T>(self, nvidia: T, amd: T) -> T {
        if self == Self::Nvidia { nvidia } else { amd }
    }
}

#[derive(clap::Args)]
struct Options {
    /// Whose libraries to load
    #[arg(long)]
    vendor: Vendor,
    /// How long to measure each case
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    duration: std::time::Duration,
}

/// Item `index` of a random stream, by SplitMix64, so that a check needs no second copy of the data.
fn noise(stream: u64, index: usize) -> u64 {
    let mut bits = ((stream << 48) + index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
