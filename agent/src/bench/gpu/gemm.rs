//! The rate of square matrix products, with the result checked against the CPU's.

use anyhow::{Context, Result, ensure};

use super::blas::Blas;
use super::precision::Precision;
use super::runtime::{Gpu, Runtime};
use super::timing::median_seconds;
use super::{Options, SUSPECT_THE_GPU, noise};
use crate::bench::Figure;

/// All ones is a NaN in each format.
const UNWRITTEN: u8 = 0xff;
/// A prime above any dimension, so that stepping by it visits each row once.
const ROW_STEP: usize = 1_000_003;

#[derive(clap::Args)]
pub struct Gemm {
    #[command(flatten)]
    options: Options,
    /// Rows and columns of each matrix
    #[arg(long, default_value_t = 8192, value_parser = clap::value_parser!(u16).range(16..=32768))]
    dimension: u16,
    /// Formats of the matrices, each measured in turn
    #[arg(long, value_name = "TYPE", num_args = 1.., required = true)]
    precisions: Vec<Precision>,
}

impl Gemm {
    pub fn run(self) -> Result<()> {
        let runtime = Runtime::load(self.options.vendor)?;
        let gpu = runtime.gpu(0)?;
        let blas = Blas::load(&gpu)?;
        for &precision in &self.precisions {
            let case = format!("precision={} dimension={}", precision.name(), self.dimension);
            let seconds = self.measure(&gpu, &blas, precision).with_context(|| case.clone())?;
            let value = 2.0 * f64::from(self.dimension).powi(3) / seconds / 1e12;
            Figure { metric: "compute", value, unit: "TFLOP/s", case: &case, size_bytes: None }.print()?;
        }
        Ok(())
    }

    fn measure(&self, gpu: &Gpu, blas: &Blas, precision: Precision) -> Result<f64> {
        let dimension = usize::from(self.dimension);
        let bytes = dimension * dimension * precision.bytes();
        let input = |stream| -> Result<_> {
            let (mut host, device) = (gpu.pinned(bytes)?, gpu.buffer(bytes)?);
            for (index, element) in host.contents()?.chunks_mut(precision.bytes()).enumerate() {
                precision.write(random(stream, index), element);
            }
            host.upload(&device)?;
            Ok((host, device))
        };
        let ((mut host_a, a), (mut host_b, b)) = (input(0)?, input(1)?);
        let (mut host_c, c) = (gpu.pinned(bytes)?, gpu.buffer(bytes)?);

        let multiply = || blas.multiply(precision, dimension, [&a, &b, &c]);
        let seconds = median_seconds(self.options.duration, multiply, || gpu.wait(), || c.fill(UNWRITTEN))?;
        host_c.download(&c)?;
        verify(precision, dimension, host_a.contents()?, host_b.contents()?, host_c.contents()?)?;
        Ok(seconds)
    }
}

/// Uniform in [-1, 1). Zeros or constants draw less power, and so run at clocks that real work does not see.
fn random(stream: u64, index: usize) -> f32 {
    noise(stream, index) as i32 as f32 / -(i32::MIN as f32)
}

/// Every element of C = AᵀB must be a number, and one in each row and column is computed again.
fn verify(precision: Precision, dimension: usize, a: &[u8], b: &[u8], c: &[u8]) -> Result<()> {
    let width = precision.bytes();
    let unwritten = c.chunks(width).filter(|element| !precision.read(element).is_finite()).count();
    ensure!(
        unwritten == 0,
        "data error: {unwritten} elements of the product are unwritten or not finite; {SUSPECT_THE_GPU}"
    );

    let start = |column: usize| column * dimension * width;
    for column in 0..dimension {
        let row = column * ROW_STEP % dimension;
        let pairs = a[start(row)..].chunks(width).zip(b[start(column)..].chunks(width)).take(dimension);
        let terms = pairs.map(|(x, y)| precision.read(x) * precision.read(y));
        let (exact, squares) = terms.fold((0.0, 0.0), |(sum, squares), term| (sum + term, squares + term * term));
        let found = precision.read(&c[start(column) + row * width..]);
        ensure!(
            (found - exact).abs() <= tolerance(precision, dimension, exact, f64::sqrt(squares)),
            "data error: the product has {found} at row {row}, column {column}, and should have {exact}; \
             {SUSPECT_THE_GPU}"
        );
    }
    Ok(())
}

/// Allows for rounding the result, for partial sums kept in its format, and for a random walk of fp32
/// roundings. `norm` is the size of a typical partial sum. TF32 errs by about 3e-4 of it, which is too much.
fn tolerance(precision: Precision, terms: usize, exact: f64, norm: f64) -> f64 {
    precision.roundoff() * (2.0 * exact.abs() + 4.0 * norm)
        + Precision::Fp32.roundoff() * 16.0 * (terms as f64).sqrt() * norm
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_real_sizes_the_tolerance_admits_fp32_sums_and_refuses_tf32() {
        let tf32 = |value: f32| f32::from_bits((value.to_bits() + 0x1000) & !0x1fff);
        for terms in [8192, 32768] {
            let mut refused = 0;
            for sample in 0..50 {
                let (mut exact, mut squares, mut full, mut short) = (0.0, 0.0, 0.0, 0.0);
                for (x, y) in (0..terms).map(|index| (random(2 * sample, index), random(2 * sample + 1, index))) {
                    let term = f64::from(x) * f64::from(y);
                    (exact, squares) = (exact + term, squares + term * term);
                    (full, short) = (full + x * y, short + tf32(x) * tf32(y));
                }
                let allowed = tolerance(Precision::Fp32, terms, exact, f64::sqrt(squares));
                assert!((f64::from(full) - exact).abs() < allowed / 4.0);
                refused += usize::from((f64::from(short) - exact).abs() > allowed);
            }
            assert!(refused > 10, "{refused}");
        }
    }
}
