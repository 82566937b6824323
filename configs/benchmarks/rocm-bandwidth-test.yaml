description: Copies between every two devices of an AMD host. Its device numbers count CPUs first.
params:
  bidirectional: {type: boolean, default: false, help: "Copy both ways at once, and give the sum"}

requires:
  gpu.vendor == "amd": it has no AMD GPU
run: rocm-bandwidth-test {{ "-A" if bidirectional else "-a" }}
timeout: 30m

signature: 'RocmBandwidthTest Version|copy peak bandwidth GB/s *$'
parser: rocm-bandwidth-test
fail_on: 'HSA Error|\bFAIL\b'
metrics:
  - {name: bandwidth, better: higher}
  # For imports of a sweep over sizes.
  - name: bandwidth
    unit: GB/s
    better: higher
    when: false
    table:
      column: 'Peak BW\(GB/s\)'
      size: Data Size
      binary_sizes: true
      title: '(?<mode>\w+) Benchmark Result.*\n.*Device Id: (?<from>\d+).*\n.*Device Id: (?<to>\d+)'
  - name: time
    unit: us
    better: none
    when: false
    table:
      column: 'Avg Time\(us\)'
      size: Data Size
      binary_sizes: true
      title: '(?<mode>\w+) Benchmark Result.*\n.*Device Id: (?<from>\d+).*\n.*Device Id: (?<to>\d+)'
