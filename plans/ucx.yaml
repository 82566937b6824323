# Is one UCX slower than another? Both must be installed on every host.
#
#   fleetctl run plans/ucx.yaml --set ucx=1.18.1,1.22.0 --set 'prefix=/opt/ucx-{{ ucx }}'
#   fleetctl report --compare 1.18.1 1.22.0
#
# The defaults suit any link, and take about 2 minutes at 200 Mbit/s. On a fast fabric, add
# --set volume=8GiB --set wait=poll.
name: ucx

matrix:
  ucx: [1.18.1, 1.22.0]
vars:
  prefix: /opt/ucx-{{ ucx }}
  sizes: [64KiB, 1MiB]
  volume: null                  # bytes for each bandwidth launch
  wait: sleep
  tls: null                     # UCX_TLS; UCX chooses if this is null
repeat: 6

stacks:
  - name: ucx
    uses: prefix
    with: {path: "{{ prefix }}"}

benchmarks:
  - name: latency
    uses: ucx_perftest
    with: {test: tag_lat, sizes: [8], wait: "{{ wait }}"}
    env: {UCX_TLS: "{{ tls }}"}
  - name: bandwidth
    uses: ucx_perftest
    with: {test: tag_bw, sizes: "{{ sizes }}", volume: "{{ volume }}", wait: "{{ wait }}"}
    env: {UCX_TLS: "{{ tls }}"}
  # The control, which uses no UCX: if this moves too, the network changed.
  - name: tcp
    uses: tcp
    needs: []
    with: {test: bandwidth}
