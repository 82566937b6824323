description: NVSHMEM's performance tests, on a pair of hosts or on two GPUs in a host. Needs Open MPI.
params:
  test: {default: device/pt-to-pt/shmem_put_bw, help: "The program's path under perftest/"}
  # 32 blocks share a message in whole doubles, so below 256 bytes it reports a rate for sending nothing.
  min_size: {type: size, default: "{{ 256 if test is endingwith('_bw') else 4 }}", help: "The sweep doubles from this; by default 256 for a device's bandwidth, else 4"}
  max_size: {type: size, default: 4MiB, help: "The last size"}
  iterations: {type: count, default: 100, help: "At each size"}
  ranks: {type: count, default: 1, help: "On each host: 2 within a host, 1 for a pair"}
  args: {list: true, default: [], help: "More arguments"}

requires:
  gpu.vendor == "nvidia": it has no NVIDIA GPU
  gpu.count >= ranks: it has too few GPUs
placement: pairs
launcher: mpi
ranks_per_host: "{{ ranks }}"
env:
  NVSHMEMTEST_USE_MPI_LAUNCHER: 1
discover:
  program: |
    test={{ test }}
    find -L "${NVSHMEM_HOME:?must name the install}" -type f -path "*/$test" | head -n 1 | grep . ||
      { echo "there is no $test in $NVSHMEM_HOME" >&2; false; }
run: "{{ program }} -b {{ min_size }} -e {{ max_size }} -n {{ iterations }} {{ args }}"

signature: '^size\(B\) .*scope|^(\[PE 0\] )?Runtime options after parsing'
fail_on: 'non-zero status|cuda failed with|Process received signal'
# There is no footer. It leaves out small sizes, but not the last.
expect_sizes: "{{ [max_size] }}"
metrics:
  - name: bandwidth
    unit: GB/s
    better: higher
    when: test is endingwith("bw")
    table: {column: 'BW ?\(GB/sec\)|Bandwidth ?\(GB\)', size: 'size ?\(B\)', case: {scope: scope}, title: '^# *(?<test>\w+) *$'}
  # Not `latency`, since a ping-pong's is a whole round trip.
  - name: time
    unit: us
    better: lower
    when: test is not endingwith("bw")
    table: {column: 'latency ?\(us\)', size: 'size ?\(B\)', case: {type: type, op: redop, scope: scope}, title: '^# *(?<test>\w+) *$'}
  - name: busbw
    unit: GB/s
    better: none
    optional: true
    table: {column: 'busbw ?\(GB/s\)', size: 'size ?\(B\)', case: {type: type, op: redop, scope: scope}, title: '^# *(?<test>\w+) *$'}
