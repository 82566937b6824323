# Does a small, fixed socket buffer slow TCP down on this machine?
# Needs no hosts file, GPU or root, and takes about 10 seconds.
name: quickstart

matrix:
  buffers:
    small: {buffer: 16KiB}
    auto: {buffer: null}        # the kernel's own tuning
repeat: 8

benchmarks:
  - name: bandwidth
    uses: tcp
    placement: host             # both ends on each host, over loopback
    with: {test: bandwidth, sizes: [64KiB, 1MiB], duration: 200ms, buffer: "{{ buffer }}"}
  - name: ping-pong
    uses: tcp
    placement: host
    with: {test: latency, sizes: [8], duration: 150ms, buffer: "{{ buffer }}"}
