# Which host, NIC, link or switch is slow? Every rail is tested in both directions: with perftest
# where there is RDMA, and with TCP elsewhere. A round takes about 6 s. A healthy fleet needs one, and
# a bad host or NIC one or two more.
#
#   fleetctl run plans/fabric.yaml
#   fleetctl run --retry               after repairs
#
#   --all-pairs       every pair, so also every link: one round for each host
#   --set floor=45    the least GB/s; by default 80% of an RDMA port's rate, and none for TCP
name: fabric

vars:
  duration: 2s
  floor: null

benchmarks:
  - name: rdma
    uses: perftest
    when: nic
    placement: scan
    with: {duration: "{{ duration }}", queue_pairs: 4}
    expect: {bandwidth: {min: "{{ floor if floor is not none else nic.rate_gbps / 8 * 0.8 }}"}}
  - name: tcp
    uses: tcp
    when: not nic
    placement: scan
    with: {duration: "{{ duration }}", streams: 4}
    expect: {bandwidth: {min: "{{ floor }}"}}
