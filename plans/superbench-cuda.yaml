# The software of SuperBench's CUDA 12.8 image, on x86-64 or Arm, and a measurement with each part.
#
#   fleetctl run plans/superbench-cuda.yaml --dry-run      shows the licences
#   fleetctl run plans/superbench-cuda.yaml --accept-licence ngc,ofed,hpcx,mlc,aocc,blis
#
# A stack whose licence you have not accepted is left out, with all that needs it.
name: superbench-cuda
container: "{{ image }}"

vars:
  image: nvcr.io/nvidia/pytorch:25.02-py3
  arch: "{{ cpu.arch }}"
  ofed: 24.10-1.1.4.0
  hpcx: "2.21"
  nccl: "#v2.25.1-1"
  ucx: https://github.com/openucx/ucx/releases/download/v1.18.0-rc1/ucx-1.18.0.tar.gz
  gpu_targets: [sm_80, sm_90, sm_100]
  jobs: null
repeat: 3

stacks:
  - name: ngc
    uses: apt
    licence: >-
      {{ "NVIDIA's licence for its deep learning containers, https://developer.nvidia.com/ngc/nvidia-deep-learning-container-license"
      if container and container[:8] == "nvcr.io/" else none }}
    with:
      recommends: false
      packages:
        - [build-essential, autoconf, automake, libtool, git, curl, wget, rsync, bc, jq, util-linux]
        - [dmidecode, lshw, pciutils, iproute2, net-tools, python3-mpi4py]
        - [libaio-dev, libboost-program-options-dev, libcap2, libcurl4-openssl-dev, libncurses-dev, libnuma-dev, libpci-dev, nlohmann-json3-dev]
  - {uses: cuda, needs: [ngc]}
  - {uses: nccl, source: "{{ nccl }}", with: {gpu_targets: "{{ gpu_targets }}", jobs: "{{ jobs }}"}}

  - {uses: ofed, needs: [ngc], with: {version: "{{ ofed }}", arch: "{{ arch }}"}}
  - {uses: ucx, source: "{{ ucx }}", needs: [ofed, cuda], with: {jobs: "{{ jobs }}"}}
  - {uses: hpcx, needs: [ofed], with: {version: "{{ hpcx }}", arch: "{{ arch }}"}}
  - {uses: nccl-tests, needs: [nccl, hpcx]}

  - {uses: mlc, needs: [ngc], with: {arch: "{{ arch }}"}}
  - {uses: aocc, needs: [ngc], with: {arch: "{{ arch }}"}}
  - {uses: blis, needs: [aocc], with: {arch: "{{ arch }}"}}
  - name: dgemm
    when: &x86 arch == "x86_64"
    needs: [blis]
    steps:
      - name: build
        run: |
          cat >dgemm.c <<'END'
          #include <omp.h>
          #include <stdio.h>
          #include <stdlib.h>
          void dgemm_(char *, char *, int *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
          int main(int count, char **words) {
            int n = atoi(words[1]);
            size_t cells = (size_t)n * n;
            double *a = malloc(cells * 8), *c = calloc(cells, 8), one = 1, zero = 0, seconds = 0;
            for (size_t i = 0; i < cells; i++) a[i] = 1;
            for (int pass = 0; pass < 2; pass++) { /* The first warms up. */
              double start = omp_get_wtime();
              dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n);
              seconds = omp_get_wtime() - start;
            }
            for (size_t i = 0; i < cells; i++) if (c[i] != n) return puts("error: wrong product"), 1;
            printf("gflops=%f\n", 2e-9 * cells * n / seconds);
          }
          END
          mkdir -p "$PREFIX/bin"
          clang -O2 -fopenmp dgemm.c -L"$BLIS_HOME/lib" -lblis-mt -lm -o "$PREFIX/bin/dgemm"

benchmarks:
  - {name: all-reduce, uses: nccl-tests, needs: [nccl-tests]}
  - {name: ucx, uses: ucx_perftest, needs: [ucx], when: host_count > 1, with: {test: tag_bw, sizes: [1MiB]}}
  - {uses: mlc, needs: [mlc], when: *x86}
  - name: dgemm
    needs: [dgemm]
    when: *x86
    env: {BLIS_NUM_THREADS: "{{ cpu.cores }}"}
    run: dgemm 8192
    metrics: [{name: compute, unit: Gflops, better: higher, regex: 'gflops=([\d.]+)'}]
