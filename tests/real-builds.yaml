# Run by scripts/real-builds.
vars: {work: null, nccl_functions: "AllReduce Sum f32 RING SIMPLE"}

stacks:
  - {uses: rocm, with: {version: /usr}}
  - name: kernel
    needs: [rocm]
    steps:
      - name: compile
        run: |
          printf '#include <hip/hip_runtime.h>\n__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n' >kernel.hip
          hipcc --offload-arch=gfx90a -c kernel.hip -o "$PREFIX/kernel.o"
    check: grep -q amdgcn-amd-amdhsa--gfx90a kernel.o

  - {uses: openmpi, source: "{{ work }}/sources/openmpi", needs: [], with: {libraries: external}}
  - {name: ring, needs: [openmpi], source: stand-ins/ring.c, steps: [{name: build, run: 'mkdir "$PREFIX/bin"; mpicc ring.c -o "$PREFIX/bin/ring"'}]}

  - {uses: cuda, with: {version: "{{ work }}/cuda"}}
  # One collective's kernels, since all of them take hours on two cores.
  - uses: nccl
    source: "{{ work }}/sources/nvidia-nccl"
    needs: [cuda]
    with:
      gpu_targets: sm_90
      extra: ["ONLY_FUNCS={{ nccl_functions }}", "CUDA_INC={{ work }}/cuda/targets/x86_64-linux/include", "CUDA_LIB={{ work }}/cuda/targets/x86_64-linux/lib"]

benchmarks:
  - {name: ring, needs: [ring], launcher: mpi, ranks_per_host: 2, run: ring, must_match: "ranks=2"}
