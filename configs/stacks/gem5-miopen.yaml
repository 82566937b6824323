description: ROCm 4.0's MIOpen, with its kernels' source in /MIOpen. Needs gem5-rocblas. Changes the system.
uses: apt
params:
  cache: {default: /root/.cache/miopen, help: "Where MIOpen keeps compiled kernels"}
with:
  packages: [rocm-clang-ocl, miopen-hip]
sources:
  miopen: {git: "https://github.com/ROCmSoftwarePlatform/MIOpen.git", ref: rocm-4.0.1}
installs_to: /opt/rocm
steps:
  # A simulation cannot compile kernels, so its user links a database of them into the short name.
  - name: kernels
    system: true
    run: |
      cp -rT miopen /MIOpen
      build=2.9.0.8252-rocm-rel-4.0-26-64506314
      mkdir -p {{ cache }}/"$build"
      ln -sfn "$build" {{ cache }}/2.9.0
check: dpkg-query -W miopen-hip
