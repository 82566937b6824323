/* Stands in for the CUDA driver and cuBLAS. It is compiled against NVIDIA's own headers, which give
 * each function its versioned name and each constant its value. */
#include <cublas_v2.h>
#include <cuda.h>
#include <stdio.h>

#include "gpu.h"

#define DO(work) return (work), CUDA_SUCCESS

static char contexts[2];
static int owner(CUcontext context) { return (char *)context - contexts; }

CUresult cuInit(unsigned flags) { return flags || fault("init") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char **name) { DO(*name = "planted"); }
CUresult cuDeviceGetCount(int *count) { DO(*count = device_count("CUDA_VISIBLE_DEVICES")); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { DO(*device = ordinal); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { DO(*context = (CUcontext)&contexts[device]); }
CUresult cuCtxSetCurrent(CUcontext context) { DO(current = owner(context)); }
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) { DO(*can = device != peer && !fault("apart")); }
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) { DO(reaches[current] = !flags && owner(peer) == !current); }
CUresult cuCtxSynchronize(void) {
    if (fault("wait") && busy_until[current]) return CUDA_ERROR_ECC_UNCORRECTABLE;
    DO(wait_for_device());
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t bytes) {
    if (fault("memory")) return CUDA_ERROR_OUT_OF_MEMORY;
    DO(*out = (CUdeviceptr)allocate(bytes, current));
}
CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags) {
    assert(flags == CU_MEMHOSTALLOC_PORTABLE);
    DO(*out = allocate(bytes, HOST));
}
CUresult cuMemFree(CUdeviceptr start) { DO(release((void *)start, current)); }
CUresult cuMemFreeHost(void *start) { DO(release(start, HOST)); }
CUresult cuMemsetD8(CUdeviceptr start, unsigned char byte, size_t bytes) { DO(fill((void *)start, byte, bytes)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { DO(upload((void *)to, from, bytes)); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) { DO(download(to, (void *)from, bytes)); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) { DO(copy((void *)to, (void *)from, bytes)); }

/* NVIDIA's own assembler judges the image, if PTXAS holds its command. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (getenv("PTXAS")) {
        FILE *assembler = popen(getenv("PTXAS"), "w");
        fputs(image, assembler);
        if (pclose(assembler)) return CUDA_ERROR_INVALID_PTX;
    }
    DO(*module = (CUmodule)strdup(image));
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    return (*function = (CUfunction)strstr((char *)module, entry)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **arguments, void **extra) {
    assert(function && !shared && !stream && !extra);
    DO(launch(gx * gy * gz * bx * by * bz, arguments));
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) { return *handle = (cublasHandle_t)contexts, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t trans_a, cublasOperation_t trans_b, int m, int n, int k,
                            const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b, cudaDataType b_type,
                            int ldb, const void *beta, void *c, cudaDataType type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
    assert(handle == (cublasHandle_t)contexts && trans_a == CUBLAS_OP_T && trans_b == CUBLAS_OP_N);
    assert(m == n && k == n && lda == n && ldb == n && ldc == n && *(const float *)beta == 0);
    assert(a_type == type && b_type == type && (type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF));
    assert(compute == CUBLAS_COMPUTE_32F && algorithm == CUBLAS_GEMM_DEFAULT);
    if (fault("blas")) return CUBLAS_STATUS_NOT_SUPPORTED;
    multiply(type == CUDA_R_32F ? FP32 : type == CUDA_R_16F ? FP16 : BF16, n, *(const float *)alpha, a, b, c);
    return CUBLAS_STATUS_SUCCESS;
}
