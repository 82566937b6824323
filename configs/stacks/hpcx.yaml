description: NVIDIA's HPC-X, which is Open MPI with UCX, UCC, HCOLL, SHARP and NCCL's plugin.
uses: download
params:
  version: {default: "2.21", help: "The release. Others may need their url too"}
  flavour: {default: gcc-doca_ofed-ubuntu24.04-cuda12, help: "Compiler, OFED, system and CUDA, as the download's name has them"}
  arch: {default: "{{ cpu.arch }}", choices: [x86_64, aarch64], help: "By default the host's"}
licence: NVIDIA's end-user licence for HPC-X, shown at https://developer.nvidia.com/networking/hpc-x
with:
  url: "https://content.mellanox.com/hpc/hpc-x/v{{ version }}/hpcx-v{{ version }}-{{ flavour }}-{{ arch }}.tbz"
programs: [bzip2]
steps:
  # One lib and one include, in place of the search paths that its hpcx_load sets.
  - name: link
    run: |
      mkdir -p "$PREFIX/lib"
      cd "$PREFIX/lib"
      for entry in ../nccl_rdma_sharp_plugin/lib/* ../sharp/lib/* ../hcoll/lib/* ../ucc/lib/* ../ucx/lib/* ../ompi/lib/*; do
        if test -e "$entry"; then ln -sf "$entry" .; fi
      done
      ln -s ompi/include ../include
paths: [ompi/bin, ucx/bin, ucc/bin, hcoll/bin, sharp/bin]
env:
  HPCX_DIR: "{{ prefix }}"
  HPCX_UCX_DIR: "{{ prefix }}/ucx"
  HPCX_UCC_DIR: "{{ prefix }}/ucc"
  HPCX_SHARP_DIR: "{{ prefix }}/sharp"
  HPCX_HCOLL_DIR: "{{ prefix }}/hcoll"
  HPCX_MPI_DIR: &mpi "{{ prefix }}/ompi"
  MPI_HOME: *mpi
  # It was built for another place.
  OPAL_PREFIX: *mpi
  PMIX_INSTALL_PREFIX: *mpi
check: ompi_info --version
