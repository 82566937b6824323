# Does anything break under hours of load? Each cycle loads all GPUs at once for 9 minutes, copies to and
# from them for 1, and loads every rail for 2. Results are verified, and telemetry reports throttling,
# rising error counters and kernel errors.
#
#   fleetctl run plans/burn-in.yaml               20 cycles: 4 hours
#   fleetctl run plans/burn-in.yaml --repeat 5    1 hour
name: burn-in
check: true
repeat: 20

benchmarks:
  - {uses: gemm, concurrent: true, tolerance: 10%, with: {duration: 3m}}
  - {uses: gpu-copy, concurrent: true, with: {duration: 20s}}
  - {name: rdma, uses: perftest, placement: scan, with: {duration: 1m, queue_pairs: 4}}
