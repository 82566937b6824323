# Did a ROCm version make rocSHMEM slower? One rocSHMEM commit is built against each, so only the
# compiler and the runtime differ.
#
#   fleetctl run plans/rocshmem.yaml
#   fleetctl report --compare 7.13 7.14
#
#   --set rocm=7.2,7.14,latest     installs, paths, nightlies; `all` is every installed version
#   --set rocshmem=$HOME/rocshmem  a checkout with its uncommitted changes; or '#BRANCH', or URL#REF
#   --set backends=ipc,gda         --skip wheel         --build-only (needs no GPU)
name: rocshmem

matrix:
  rocm: [7.13, 7.14]
vars:
  rocshmem: "#develop"
  backends: [ipc, ro, gda]
  max_size: 16MiB
  workgroups: 16
  mpi_rocm: null                # the ROCm that UCX and Open MPI are built with; by default the newest
  ucx: null                     # other sources for those two
  openmpi: null
repeat: 6

stacks:
  # One UCX and one Open MPI serve every variant. Their ROCm is on no variant's paths.
  - {name: mpi-rocm, uses: rocm, with: {version: "{{ mpi_rocm }}"}}
  - {uses: ucx, source: "{{ ucx }}", needs: [], build_needs: [mpi-rocm]}
  - {uses: openmpi, source: "{{ openmpi }}", needs: [ucx], build_needs: [mpi-rocm]}

  - {uses: rocm, with: {version: "{{ rocm }}"}}
  - {uses: rocshmem, source: "{{ rocshmem }}", needs: [rocm, openmpi]}
  - {name: examples, uses: rocshmem-examples, source: "{{ rocshmem }}", needs: [rocshmem]}
  - {name: wheel, uses: rocshmem-wheel, source: "{{ rocshmem }}", needs: [rocshmem]}

benchmarks:
  - name: smoke
    uses: rocshmem
    needs: &needs [rocshmem]
    placement: host
    repeat: 1
    with: {test: waveputnbi, threads: 256, ranks: 2}
    metrics: [{name: bandwidth, better: none}]
    expect_sizes: null
  - name: python-smoke
    needs: [wheel]
    requires: gpu.vendor == "amd" and gpu.count >= 2
    repeat: 1
    launcher: mpi
    ranks_per_host: 2
    env: {ROCSHMEM_HEAP_SIZE: 6442450944}
    run: python3 -m pytest -v -p no:cacheprovider "$ROCSHMEM_PYTHON_TESTS/test_smoke.py"
    must_match: '\d+ passed'

  # Two GPUs of one host. Upstream lists gets over RO as broken, so they are left out.
  - &ipc {name: pingpong-ipc, uses: rocshmem, needs: *needs, placement: host, when: "'ipc' in backends",
          with: &with {test: pingpong, ranks: 2, backend: ipc}}
  - {<<: *ipc, name: put-ipc, with: &put {<<: *with, test: wgput, workgroups: "{{ workgroups }}", max_size: "{{ max_size }}"}}
  - {<<: *ipc, name: get-ipc, with: {<<: *put, test: wgget}}
  - &ro {<<: *ipc, name: pingpong-ro, when: "'ro' in backends and nic", with: {<<: *with, backend: ro}}
  - {<<: *ro, name: put-ro, with: {<<: *put, backend: ro}}
  - &gda {<<: *ipc, name: pingpong-gda, when: "'gda' in backends and nic and nic.family != 'other'", with: {<<: *with, backend: gda}}
  - {<<: *gda, name: put-gda, with: {<<: *put, backend: gda}}
  - {<<: *gda, name: get-gda, with: {<<: *put, backend: gda, test: wgget}}

  # Between hosts, where IPC cannot reach.
  - &ro-pair {<<: *ro, name: pingpong-ro-pair, placement: pairs, when: "host_count > 1 and 'ro' in backends and nic",
              with: {backend: ro}}
  - {<<: *ro-pair, name: put-ro-pair, with: {<<: *put, ranks: 1, backend: ro}}
  - &gda-pair {<<: *gda, name: pingpong-gda-pair, placement: pairs,
               when: "host_count > 1 and 'gda' in backends and nic and nic.family != 'other'", with: {backend: gda}}
  - {<<: *gda-pair, name: put-gda-pair, with: {<<: *put, ranks: 1, backend: gda}}
  - {<<: *gda-pair, name: get-gda-pair, with: {<<: *put, ranks: 1, backend: gda, test: wgget}}
