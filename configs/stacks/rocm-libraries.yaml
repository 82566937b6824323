description: A CMake project in ROCm's rocm-libraries repository. Other recipes use it.
uses: rocm-systems
params:
  rocm_path: {default: "{{ needs.rocm if needs.rocm is defined else needs.therock }}", help: "By default the rocm or therock that it needs"}
source: {git: "https://github.com/ROCm/rocm-libraries.git", ref: develop}
build_env:
  HIP_PLATFORM: amd
  # Where this is set, MIOpen's compiler check fails, and so does TheRock's HIP compiler.
  ROCM_PATH: null
