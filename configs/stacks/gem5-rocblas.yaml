description: ROCm 4.0's rocBLAS, with kernels for the GPUs that gem5 simulates. Needs gem5-hip. Changes the system.
uses: apt
params:
  gpu_targets: {list: true, default: [gfx900, gfx902], help: "Also for what is compiled with it later"}
with:
  # Else rocBLAS downloads the newest.
  packages: [rocm-cmake]
source: {git: "https://github.com/ROCmSoftwarePlatform/rocBLAS.git", ref: rocm-4.0.0}
installs_to: /opt/rocm
timeout: 12h
build_env: &targets
  HCC_AMDGPU_TARGET: "{{ gpu_targets | join(',') }}"
steps:
  - name: build
    system: true
    network: true
    run: |
      mkdir -p build
      ./install.sh -d -i
env: *targets
check: dpkg-query -W rocblas
