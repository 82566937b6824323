/* Stands in for the HIP runtime, hiprtc and rocBLAS. It is compiled against AMD's own headers. */
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <rocblas/rocblas.h>
#include <stdio.h>

#include "gpu.h"

#define DO(work) return (work), hipSuccess
#define RTC(work) return (work), HIPRTC_SUCCESS

hipError_t hipInit(unsigned flags) { return flags || fault("init") ? hipErrorNoDevice : hipSuccess; }
const char *hipGetErrorName(hipError_t error) { return "planted"; }
hipError_t hipGetDeviceCount(int *count) { DO(*count = device_count("ROCR_VISIBLE_DEVICES")); }
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) { DO(*device = ordinal); }
hipError_t hipSetDevice(int device) { DO(current = device); }
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer) { DO(*can = device != peer && !fault("apart")); }
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) { DO(reaches[current] = !flags && peer == !current); }
hipError_t hipDeviceSynchronize(void) {
    if (fault("wait") && busy_until[current]) return hipErrorECCNotCorrectable;
    DO(wait_for_device());
}

hipError_t hipMalloc(void **out, size_t bytes) {
    if (fault("memory")) return hipErrorOutOfMemory;
    DO(*out = allocate(bytes, current));
}
hipError_t hipHostMalloc(void **out, size_t bytes, unsigned flags) {
    assert(flags == hipHostMallocPortable);
    DO(*out = allocate(bytes, HOST));
}
hipError_t hipFree(void *start) { DO(release(start, current)); }
hipError_t hipHostFree(void *start) { DO(release(start, HOST)); }
hipError_t hipMemsetD8(hipDeviceptr_t start, unsigned char byte, size_t bytes) { DO(fill(start, byte, bytes)); }
/* HIP 7 made the source const. */
#if HIP_VERSION_MAJOR >= 7
#define SOURCE const void *
#else
#define SOURCE void *
#endif
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, SOURCE from, size_t bytes, hipStream_t stream) { DO(upload(to, from, bytes)); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { DO(download(to, from, bytes)); }
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { DO(copy(to, from, bytes)); }

/* A program is its source, and so is its code. */
static const char LOG[] = "a planted diagnostic";
hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int headers,
                                 const char **texts, const char **names) {
    assert(name && !headers);
    RTC(*program = (hiprtcProgram)strdup(source));
}
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options) {
    return count || fault("compile") ? HIPRTC_ERROR_COMPILATION : HIPRTC_SUCCESS;
}
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) { RTC(*size = sizeof LOG); }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) { RTC(strcpy(log, LOG)); }
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) { RTC(*size = strlen((char *)program) + 1); }
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) { RTC(strcpy(code, (char *)program)); }

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) { DO(*module = (hipModule_t)image); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    char entry[64];
    snprintf(entry, sizeof entry, "extern \"C\" __global__ void %s(", name);
    return (*function = (hipFunction_t)strstr((char *)module, entry)) ? hipSuccess : hipErrorNotFound;
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void **arguments, void **extra) {
    assert(function && !shared && !stream && !extra);
    DO(launch(gx * gy * gz * bx * by * bz, arguments));
}

rocblas_status rocblas_create_handle(rocblas_handle *handle) { return *handle = (rocblas_handle)blocks, rocblas_status_success; }
/* The header has a macro of the same name. */
rocblas_status (rocblas_gemm_ex)(rocblas_handle handle, rocblas_operation trans_a, rocblas_operation trans_b, rocblas_int m,
                                 rocblas_int n, rocblas_int k, const void *alpha, const void *a, rocblas_datatype a_type,
                                 rocblas_int lda, const void *b, rocblas_datatype b_type, rocblas_int ldb, const void *beta,
                                 const void *c, rocblas_datatype c_type, rocblas_int ldc, void *d, rocblas_datatype type,
                                 rocblas_int ldd, rocblas_datatype compute, rocblas_gemm_algo algorithm, int32_t solution,
                                 uint32_t flags) {
    assert(handle == (rocblas_handle)blocks && trans_a == rocblas_operation_transpose && trans_b == rocblas_operation_none);
    assert(m == n && k == n && lda == n && ldb == n && ldc == n && ldd == n && *(const float *)beta == 0 && c == d);
    assert(a_type == type && b_type == type && c_type == type);
    assert(type == rocblas_datatype_f32_r || type == rocblas_datatype_f16_r || type == rocblas_datatype_bf16_r);
    assert(compute == rocblas_datatype_f32_r && algorithm == rocblas_gemm_algo_standard && !solution && !flags);
    if (fault("blas")) return rocblas_status_not_implemented;
    multiply(type == rocblas_datatype_f32_r ? FP32 : type == rocblas_datatype_f16_r ? FP16 : BF16, n, *(const float *)alpha, a, b, d);
    return rocblas_status_success;
}
