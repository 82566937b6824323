# MIOpen on a ROCm that TheRock builds from source, in an Ubuntu image. It then times convolutions.
#
#   fleetctl run plans/miopen.yaml --set gpu_targets=gfx942
#
#   --set rocm=7.14                AMD's packages in place of that build; or a nightly, latest, or a path in the image
#   --set libraries=$HOME/rocm-libraries   MIOpen and Composable Kernel from a checkout; or '#BRANCH', or URL#REF
#   --set launcher=sccache         --build-only (needs no GPU)
name: miopen
container: "{{ image }}"

vars:
  image: ubuntu:24.04
  gpu_targets: [gfx90a]
  libraries: "#develop"
  fin: false
  rocm: null

  therock: main                 # these apply where rocm is null
  gpu_families: []              # by default gpu_targets
  build_type: Release
  preset: null                  # such as linux-release-package
  libraries_ref: null           # of TheRock's submodules
  systems_ref: null
  jobs: null

  launcher: null                # sccache or ccache, for Composable Kernel
  redis: null
  cache_buster: MiOpen-Docker-CK
  sccache: 0.14.0
  ccache: null
repeat: 3

stacks:
  - name: tools
    uses: apt
    with:
      repository: https://dvc.org/deb/
      suite: stable
      key: https://dvc.org/deb/iterative.asc
      packages:
        - [build-essential, g++, gfortran, cmake, ninja-build, automake, libtool, bison, flex, pkg-config, patchelf, texinfo]
        - [git, git-lfs, dvc, curl, wget, rsync, unzip, lbzip2, xxd, python3-dev, python3-pip, python3-venv]
        - [libegl1-mesa-dev, libncurses5-dev, libnuma-dev]
  - uses: therock
    when: not rocm
    with:
      ref: "{{ therock }}"
      components:
        - [base, sysdeps, compiler, core_runtime, hip_runtime, ocl_runtime, host_blas, host_suite_sparse, blas, rand]
        - [profiler, rocprofv3, rocprofiler_compute, rocprofsys, rocprof_trace_decoder_binary, rocgdb]
      gpu_families: "{{ gpu_families or gpu_targets }}"
      build_type: "{{ build_type }}"
      preset: "{{ preset }}"
      libraries_ref: "{{ libraries_ref }}"
      systems_ref: "{{ systems_ref }}"
      jobs: "{{ jobs }}"
  - {uses: rocm, when: rocm, needs: [tools], with: {version: "{{ rocm }}", install: true, gpu_targets: "{{ gpu_targets }}"}}

  - {uses: miopen-deps, source: "{{ libraries }}", with: {gpu_targets: "{{ gpu_targets }}", fin: "{{ fin }}"}}
  - {uses: sccache, when: launcher == "sccache", needs: [tools], with: {version: "{{ sccache }}", redis: "{{ redis }}", cache_buster: "{{ cache_buster }}"}}
  - {uses: ccache, when: launcher == "ccache", needs: [tools], with: {commit: "{{ ccache }}"}}
  - {uses: composable-kernel, source: "{{ libraries }}", with: {gpu_targets: "{{ gpu_targets }}"}}
  - {uses: miopen, source: "{{ libraries }}", with: {gpu_targets: "{{ gpu_targets }}"}}

benchmarks:
  - &conv
    name: conv-fp16
    uses: miopen
    requires:
      gpu.arch in gpu_targets: MIOpen was not built for its GPU; set gpu_targets
  - {<<: *conv, name: conv-fp32, with: {operation: conv}}
