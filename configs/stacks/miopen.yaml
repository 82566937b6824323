description: MIOpen with MIOpenDriver. Needs rocm or therock, miopen-deps and composable-kernel.
uses: rocm-libraries
source: {sparse: [projects/miopen, cmake, shared]}
with:
  folders: [projects/miopen, .]
  options:
    - "-DCMAKE_CXX_COMPILER={{ rocm_path }}/llvm/bin/amdclang++"
    - [-DMIOPEN_BACKEND=HIP, -DMIOPEN_BUILD_DRIVER=ON, -DBUILD_TESTING=OFF, "-DGPU_TARGETS={{ gpu_targets | join(';') }}"]
    # Else one in ROCm would win.
    - "{{ '-Dcomposable_kernel_ROOT=' ~ needs['composable-kernel'] if needs['composable-kernel'] is defined else [] }}"
    # Else it would download what miopen-deps has built.
    - -DMIOPEN_STANDALONE_BUILD=OFF
programs: [bzip2]
timeout: 12h
check: ls bin/MIOpenDriver lib*/libMIOpen.so
