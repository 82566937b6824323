description: The collective benchmarks of RCCL. Needs rocm, and rccl and openmpi where the plan has them.
uses: nccl-tests
params:
  gpu_targets: {list: true, default: "{{ gpu.arch if gpu and gpu.vendor == 'amd' and gpu.arch else 'gfx942' }}", help: "By default the host's GPU, else gfx942"}
source: {git: "https://github.com/ROCm/rocm-systems.git", ref: develop, sparse: projects/rccl-tests}
with:
  folder: projects/rccl-tests
  toolkit: ["HIP_HOME={{ needs.rocm }}", "NCCL_HOME={{ needs.rccl | default(needs.rocm) }}", "GPU_TARGETS={{ gpu_targets | join(',') }}"]
