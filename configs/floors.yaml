# Published figures that a sound part reaches. One applies where the plan has no `expect` for its metric and no
# baseline has its row. The first that fits counts, and a floors.yaml in your own configs folder comes first.
#
# `uses` is the definition, and `when` sees the facts, its parameters and `hosts` (how many the launch has).
# `sizes` are the first and last at which the figure holds. `value` is in the report's unit; for a metric that is
# better when lower, it is the most.
- uses: gpu-copy
  when: &pcie5 gpu and (gpu.model == "MI300X" or "H100" in gpu.model | string or "H200" in gpu.model | string)
  metric: bandwidth
  case: [path=host-to-device]
  sizes: [256MiB]
  value: 48
  source: &azure Azure/azurehpc-health-checks
- {uses: gpu-copy, when: *pcie5, metric: bandwidth, case: [path=device-to-host], sizes: [256MiB], value: 48, source: *azure}

- &all_reduce
  uses: nccl-tests
  when: collective == "all_reduce" and hosts == 1 and ranks == 8 and gpu.model == "NVIDIA H100 80GB HBM3"
  metric: busbw
  case: [type=float]
  sizes: [16GiB]
  value: 460
  source: *azure
- <<: *all_reduce
  when: collective == "all_reduce" and hosts == 1 and ranks == 8 and gpu.model == "NVIDIA H200"
  value: 431
- <<: *all_reduce
  when: collective == "all_reduce" and hosts == 1 and ranks == 8 and gpu.model == "MI300X"
  sizes: [8GiB]
  value: 304
  source: &amd ROCm/system-acceptance-docs
- <<: *all_reduce
  when: collective == "all_reduce" and hosts == 1 and ranks == 8 and gpu.model == "MI355X"
  sizes: [8GiB]
  value: 350
  source: *amd

- &stream
  uses: babelstream
  when: gpu and gpu.model == "MI300X" and gpu.partitions == 1 and elements == 268435456 and not args
  metric: bandwidth
  case: [kernel=Copy]
  value: 4177
  source: *amd
- {<<: *stream, case: [kernel=Triad], value: 3885}

# 350 Gb/s, one way on a 400G port. One queue pair does not fill every such link.
- uses: perftest
  when: verb == "write" and hosts == 2 and nic.rate_gbps == 400 and queue_pairs > 1 and not bidirectional
  metric: bandwidth
  sizes: [1MiB]
  value: 43.75
  source: &oracle oracle-quickstart/oci-hpc
- uses: perftest
  when: verb == "write" and hosts == 2 and nic.rate_gbps == 400 and memory == "host"
  metric: latency
  sizes: [8, 8]
  value: 5
  source: *oracle
