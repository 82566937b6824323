//! Matrix products by cuBLAS or rocBLAS, accumulated in fp32.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;

use anyhow::{Result, ensure};

use super::Vendor;
use super::library::{Function, Library, Pointer, Status, call};
use super::precision::Precision;
use super::runtime::{Buffer, Gpu};

const CUBLAS_OP_N: c_int = 0;
const CUBLAS_OP_T: c_int = 1;
/// Unlike `CUBLAS_COMPUTE_32F_FAST_TF32`, this keeps all of an fp32 input's bits.
const CUBLAS_COMPUTE_32F: c_int = 68;
const CUBLAS_GEMM_DEFAULT: c_int = -1;
const ROCBLAS_OPERATION_NONE: c_int = 111;
const ROCBLAS_OPERATION_TRANSPOSE: c_int = 112;
const ROCBLAS_GEMM_ALGO_STANDARD: c_int = 0;

/// `cudaDataType` or `rocblas_datatype`.
fn data_type(vendor: Vendor, precision: Precision) -> c_int {
    match precision {
        Precision::Fp32 => vendor.pick(0, 151),
        Precision::Fp16 => vendor.pick(2, 150),
        Precision::Bf16 => vendor.pick(14, 168),
    }
}

#[rustfmt::skip]
type CublasGemm = unsafe extern "C" fn(
    handle: Pointer, trans_a: c_int, trans_b: c_int, m: c_int, n: c_int, k: c_int,
    alpha: *const f32, a: Pointer, a_type: c_int, lda: c_int, b: Pointer, b_type: c_int, ldb: c_int,
    beta: *const f32, c: Pointer, c_type: c_int, ldc: c_int,
    compute_type: c_int, algorithm: c_int,
) -> Status;

#[rustfmt::skip]
type RocblasGemm = unsafe extern "C" fn(
    handle: Pointer, trans_a: c_int, trans_b: c_int, m: c_int, n: c_int, k: c_int,
    alpha: *const f32, a: Pointer, a_type: c_int, lda: c_int, b: Pointer, b_type: c_int, ldb: c_int,
    beta: *const f32, c: Pointer, c_type: c_int, ldc: c_int, d: Pointer, d_type: c_int, ldd: c_int,
    compute_type: c_int, algorithm: c_int, solution: i32, flags: u32,
) -> Status;

enum Gemm {
    Cublas(Function<CublasGemm>),
    Rocblas(Function<RocblasGemm>),
}

pub struct Blas<'a> {
    gpu: &'a Gpu<'a>,
    /// Lasts as long as the process.
    handle: Pointer,
    gemm: Gemm,
}

impl<'a> Blas<'a> {
    pub fn load(gpu: &'a Gpu<'a>) -> Result<Self> {
        let runtime = gpu.select()?;
        let vendor = runtime.vendor;
        let (name, majors) = vendor.pick(("libcublas.so", 11..=15), ("librocblas.so", 0..=7));
        let library = Library::of_toolkit(vendor, name, majors)?;
        // We would wait on one runtime while the other works, and so time nothing.
        let linked = library.address("hipDeviceSynchronize");
        ensure!(
            linked.is_none() || linked == runtime.library.address("hipDeviceSynchronize"),
            "{name} belongs to another HIP runtime than the one that was loaded; set ROCM_PATH to one install"
        );

        let mut handle = null_mut();
        // SAFETY: the types are those of cublas_api.h and rocblas.h.
        let gemm = unsafe {
            let create: Function<unsafe extern "C" fn(*mut Pointer) -> Status> =
                library.function(vendor.pick("cublasCreate_v2", "rocblas_create_handle"))?;
            call!(create, &raw mut handle)?;
            match vendor {
                Vendor::Nvidia => Gemm::Cublas(library.function("cublasGemmEx")?),
                Vendor::Amd => Gemm::Rocblas(library.function("rocblas_gemm_ex")?),
            }
        };
        Ok(Self { gpu, handle, gemm })
    }

    /// Queues C = AᵀB, for column-major matrices of `dimension` rows and columns.
    pub fn multiply(&self, precision: Precision, dimension: usize, matrices: [&Buffer; 3]) -> Result<()> {
        let vendor = self.gpu.select()?.vendor;
        let [a, b, c] = matrices.map(|matrix| matrix.address(dimension * dimension * precision.bytes()));
        let (n, kind) = (c_int::try_from(dimension)?, data_type(vendor, precision));
        let (alpha, beta) = (&1.0, &0.0);
        // SAFETY: each buffer holds a whole matrix, and the scalars have the compute type.
        unsafe {
            match &self.gemm {
                Gemm::Cublas(gemm) => call! {
                    gemm, self.handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n,
                    alpha, a, kind, n, b, kind, n, beta, c, kind, n,
                    CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
                },
                Gemm::Rocblas(gemm) => call! {
                    gemm, self.handle, ROCBLAS_OPERATION_TRANSPOSE, ROCBLAS_OPERATION_NONE, n, n, n,
                    alpha, a, kind, n, b, kind, n, beta, c, kind, n, c, kind, n,
                    data_type(vendor, Precision::Fp32), ROCBLAS_GEMM_ALGO_STANDARD, 0, 0,
                },
            }
        }
    }
}
