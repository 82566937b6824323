description: Composable Kernel. Needs rocm or therock, and compiles through sccache or ccache if it needs such a stack.
uses: rocm-libraries
params:
  miopen_only: {type: boolean, default: true, help: "Build only the libraries that MIOpen links"}
  launcher: {default: "{{ 'sccache' if needs.sccache is defined else 'ccache' if needs.ccache is defined else none }}", help: "A program to put before each compiler"}
source: {sparse: projects/composablekernel}
with:
  folders: [projects/composablekernel, .]
  options:
    - "-DCMAKE_CXX_COMPILER={{ rocm_path }}/llvm/bin/amdclang++"
    # Else HIP would come from /opt/rocm.
    - "-DCMAKE_PREFIX_PATH={{ rocm_path }}"
    - [-GNinja, "-DGPU_TARGETS={{ gpu_targets | join(';') }}", -DCMAKE_CXX_FLAGS=-O3]
    - ["-DMIOPEN_REQ_LIBS_ONLY={{ 'ON' if miopen_only else 'OFF' }}", -DHIPTENSOR_REQ_LIBS_ONLY=OFF]
    - "{{ ['-DCMAKE_C_COMPILER_LAUNCHER=' ~ launcher, '-DCMAKE_CXX_COMPILER_LAUNCHER=' ~ launcher, '-DCMAKE_HIP_COMPILER_LAUNCHER=' ~ launcher] if launcher else [] }}"
programs: [ninja, python3, git]
memory_per_job: 4GiB
timeout: 24h
check: ls -d include/ck
