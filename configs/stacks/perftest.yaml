description: The RDMA benchmarks ib_write_bw and its kin, with GPU memory if it needs rocm or cuda.
uses: autotools
source: {git: "https://github.com/linux-rdma/perftest.git", ref: master}
with:
  bootstrap: [./autogen.sh]
  options:
    - "{{ ['--enable-rocm', '--with-rocm=' ~ needs.rocm] if needs.rocm is defined else [] }}"
    # Where it cannot link libcuda, it drops dma-buf without an error.
    - "{{ ['CUDA_H_PATH=' ~ needs.cuda ~ '/include/cuda.h', 'LDFLAGS=-L' ~ needs.cuda ~ '/lib64/stubs'] if needs.cuda is defined else [] }}"
programs: [autoreconf, automake, libtoolize]
headers: [infiniband/verbs.h, infiniband/umad.h, rdma/rdma_cma.h, pci/pci.h]
# It exits 1 after printing its version.
check: ib_write_bw --version | grep Version
