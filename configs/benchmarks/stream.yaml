description: Host memory bandwidth with STREAM; the best iteration of each kernel. Its array size is fixed when it is compiled.
params:
  program: {default: stream_c.exe, help: "The compiled benchmark"}
  threads: {type: count, help: "By default OpenMP decides"}

env:
  OMP_NUM_THREADS: "{{ threads }}"
  OMP_PLACES: cores
  OMP_PROC_BIND: spread
run: "{{ program }}"

signature: '^STREAM version|Best Rate MB/s'
must_match: '^Solution Validates'
fail_on: 'Failed Validation'
metrics:
  - {name: bandwidth, unit: MB/s, better: higher, table: {column: 'Best Rate MB/s|Rate \(MB/s\)', case: {kernel: Function}}}
