description: NVSHMEM with its performance tests. Needs cuda and openmpi.
uses: cmake
params:
  gpu_targets: {list: true, default: "{{ gpu.arch if gpu and gpu.vendor == 'nvidia' and gpu.arch else 'sm_90' }}", help: "By default the host's GPU, else sm_90"}
  ibgda: {type: boolean, default: false, help: "Let the GPU drive the NIC"}
source: {git: "https://github.com/NVIDIA/nvshmem.git", ref: v3.4.5-0}
with:
  options:
    - [-DNVSHMEM_BUILD_TESTS=ON, -DNVSHMEM_BUILD_EXAMPLES=OFF, -DNVSHMEM_BUILD_PYTHON_LIB=OFF, -DNVSHMEM_USE_GDRCOPY=OFF]
    - "-DNVSHMEM_IBGDA_SUPPORT={{ 'ON' if ibgda else 'OFF' }}"
    - "-DCMAKE_CUDA_ARCHITECTURES={{ gpu_targets | map('replace', 'sm_', '') | join(';') }}"
programs: [python3]
headers: [infiniband/verbs.h, infiniband/mlx5dv.h]
memory_per_job: 4GiB
build_env:
  NVSHMEM_PREFIX: "{{ prefix }}"
  CUDA_HOME: "{{ needs.cuda }}"
  MPI_HOME: "{{ needs.openmpi }}"
env:
  NVSHMEM_HOME: "{{ prefix }}"
check: ls bin/perftest/device/pt-to-pt/shmem_put_bw
