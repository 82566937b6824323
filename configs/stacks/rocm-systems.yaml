description: A CMake project in ROCm's rocm-systems repository. Other recipes use it.
uses: cmake
params:
  gpu_targets: {list: true, default: "{{ gpu.arch if gpu and gpu.vendor == 'amd' and gpu.arch else 'gfx942' }}", help: "By default the host's GPU, else gfx942"}
source: {git: "https://github.com/ROCm/rocm-systems.git", ref: develop}
memory_per_job: 2GiB
