//! The floating-point formats of `gemm`, as little-endian bytes.

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Precision {
    Fp32,
    Fp16,
    Bf16,
}

/// An fp16's exponent and fraction, moved into an fp32's places, read too small by this: 2^(127 - 15).
const FP16_SCALE: f32 = (1_u128 << 112) as f32;
const FP16_EXPONENT: u32 = 0x7c00;

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fp32 => "fp32",
            Self::Fp16 => "fp16",
            Self::Bf16 => "bf16",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Fp32 => 4,
            Self::Fp16 | Self::Bf16 => 2,
        }
    }

    /// The largest relative error of rounding to nearest.
    pub fn roundoff(self) -> f64 {
        0.5_f64.powi(match self {
            Self::Fp32 => 24,
            Self::Fp16 => 11,
            Self::Bf16 => 8,
        })
    }

    /// Drops the bits that do not fit. `value` must be within the format's range.
    pub fn write(self, value: f32, element: &mut [u8]) {
        let bits = match self {
            Self::Fp32 => value.to_bits(),
            Self::Fp16 => ((value.to_bits() >> 16) & 0x8000) | ((value.abs() / FP16_SCALE).to_bits() >> 13),
            Self::Bf16 => value.to_bits() >> 16,
        };
        element.copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }

    /// An fp16 infinity reads as NaN.
    pub fn read(self, element: &[u8]) -> f64 {
        let half = |at: usize| u32::from(u16::from_le_bytes([element[at], element[at + 1]]));
        let low = half(0);
        f64::from(match self {
            Self::Fp32 => f32::from_bits((half(2) << 16) | low),
            Self::Fp16 if low & FP16_EXPONENT == FP16_EXPONENT => f32::NAN,
            Self::Fp16 => f32::from_bits(((low & 0x8000) << 16) | ((low & 0x7fff) << 13)) * FP16_SCALE,
            Self::Bf16 => f32::from_bits(low << 16),
        })
    }
}
