description: rocSHMEM's examples, built against its install to test the exported CMake files. Needs rocshmem.
uses: rocm-systems
source: {sparse: [projects/rocshmem, python/rocshmem]}
with:
  folders: [projects/rocshmem/examples, examples]
  options: ["-Drocshmem_ROOT={{ needs.rocshmem }}", "-DMPI_ROOT={{ needs.openmpi }}", "-DGPU_TARGETS={{ gpu_targets | join(';') }}"]
steps:
  - name: install
    run: |
      mkdir -p "$PREFIX/bin"
      find .build -maxdepth 1 -type f -perm -u+x -exec cp -t "$PREFIX/bin" {} +
