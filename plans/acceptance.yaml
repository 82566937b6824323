# Is this cluster fit to hand over? For AMD and NVIDIA hosts: health checks, each GPU, each rail, and
# collectives. A part fails if it gives wrong data, or trails its like by more than the tolerance.
#
#   fleetctl run plans/acceptance.yaml
#   fleetctl run --retry               after repairs
#
# Allow 10 minutes at any fleet size, and an hour for the first run's builds. Those are estimates; this
# plan has not been timed on GPUs.
name: acceptance
check: true

vars:
  tolerance: 10%
  busbw: null                   # the least GB/s of the whole fleet's all-reduce, which has no like

stacks:
  - {uses: rocm, when: &amd gpu.vendor == "amd"}
  - {uses: cuda, when: &nvidia gpu.vendor == "nvidia"}
  - {uses: perftest, when: nic, needs: []}
  - {uses: openmpi, when: gpu, needs: []}
  - {uses: nccl, when: *nvidia, needs: [cuda]}
  - {uses: nccl-tests, when: *nvidia, needs: [nccl, openmpi]}
  - {uses: rccl-tests, when: *amd, needs: [rocm, openmpi]}

benchmarks:
  - &gpu {uses: gemm, needs: [rocm, cuda], concurrent: true, tolerance: "{{ tolerance }}"}
  - {<<: *gpu, uses: gpu-copy, concurrent: false}
  - {<<: *gpu, uses: gpu-copy, name: gpu-peers, placement: gpu-pairs}
  - name: rdma
    uses: perftest
    needs: [perftest]
    placement: scan
    tolerance: "{{ tolerance }}"
    with: {queue_pairs: 4}
    expect: {bandwidth: {min: "{{ nic.rate_gbps / 8 * 0.8 }}"}}
  - &collective
    name: all-reduce-host
    uses: nccl-tests
    needs: [nccl-tests, rccl-tests]
    placement: host
    tolerance: "{{ tolerance }}"
    with: {min_size: 1GiB, max_size: 4GiB}
  - {<<: *collective, name: all-reduce-pairs, placement: scan, when: host_count > 1}
  - {<<: *collective, name: all-reduce-fleet, placement: fleet, when: host_count > 2, expect: {busbw: {min: "{{ busbw }}"}}}
