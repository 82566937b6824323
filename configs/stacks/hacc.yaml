description: The variables that HACC's halo finder is built with for gem5. Needs gem5-hip. Changes the system.
uses: apt
params:
  hipcc_bin: {default: /opt/rocm/bin, help: "The folder of hipcc"}
  mpi_include: {default: /usr/lib/x86_64-linux-gnu/openmpi/include, help: "The folder of mpi.h"}
  opt: {default: -O3 -g -DRCB_UNTHREADED_BUILD -DUSE_SERIAL_COSMO, help: "Flags for optimisation and features"}
  omp: {default: -I/usr/lib/llvm-10/include/openmp -L/usr/lib/llvm-10/lib -fopenmp, help: "Flags for OpenMP"}
  hipcc_flags: {default: "-v -I{{ mpi_include }} -I/opt/rocm/hip/include", help: "Flags for hipcc"}
with:
  packages: [libopenmpi-dev, libomp-dev]
env:
  HIPCC_BIN: "{{ hipcc_bin }}"
  MPI_INCLUDE: "{{ mpi_include }}"
  OPT: "{{ opt }}"
  OMP: "{{ omp }}"
  HIPCC_FLAGS: "{{ hipcc_flags }}"
  HACC_PLATFORM: hip
  HACC_OBJDIR: hip
  HACC_NUM_CUDA_DEV: "1"
  # gem5's GPU model cannot run MPI.
  USE_SERIAL_COSMO: "1"
  HACC_CC: "{{ hipcc_bin }}/hipcc -x c -Xclang -std=c99"
  HACC_CXX: "{{ hipcc_bin }}/hipcc -Xclang"
  HACC_MPI_CC: "{{ hipcc_bin }}/hipcc -x c -Xclang -std=c99 -Xclang -pthread"
  HACC_MPI_CXX: &linker "{{ hipcc_bin }}/hipcc -Xclang -pthread"
  HACC_MPI_LD: *linker
  HACC_CFLAGS: &flags "{{ opt }} {{ omp }} {{ hipcc_flags }}"
  HACC_CXXFLAGS: *flags
  HACC_MPI_CFLAGS: *flags
  HACC_MPI_CXXFLAGS: *flags
  HACC_LDFLAGS: &libraries -lm -lrt
  HACC_MPI_LDFLAGS: *libraries
