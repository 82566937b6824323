description: RDMA bandwidth and latency with ib_write_bw and its kin. With `placement` nic, each NIC's loopback.
params:
  verb: {default: write, choices: [write, read, send], help: "The RDMA operation"}
  test: {default: bandwidth, choices: [bandwidth, latency], help: "What to measure. A read's latency is a whole round trip"}
  sizes:
    type: size
    list: true
    default: "{{ [8] if test == 'latency' else ['1MiB'] }}"
    help: Message sizes, one launch each; by default 8 bytes for latency and 1MiB for bandwidth
  duration: {type: duration, default: 5s, help: "Of a bandwidth launch, in whole seconds"}
  iterations: {type: count, default: 10000, help: "Of a latency launch; a timed one would give no median"}
  bidirectional: {type: boolean, default: false, help: "Both ends send, and the bandwidth is their sum"}
  queue_pairs: {type: count, default: 1, help: "For bandwidth; raise it if one does not fill the link"}
  memory: {default: host, choices: [host, gpu], help: "Where the buffers are. gpu needs a build with CUDA or ROCm"}
  args: {list: true, default: [], help: "More arguments for both ends"}

requires:
  nic: it has no RDMA NIC
  memory == "host" or gpu: it has no GPU
  test == "bandwidth" or not bidirectional: only a bandwidth test can be bidirectional
placement: pairs
rails: true
from_stack: ib_write_bw
each: {size: "{{ sizes }}"}
# The ends must agree on all but the device. Without -F, a CPU that scales its clock fails the test.
server: >-
  ib_{{ verb }}_{{ "lat" if test == "latency" else "bw" }} -d {{ nic.name }} -i {{ nic.port }}
  {%- if nic.gid_index is not none %} -x {{ nic.gid_index }}{% endif %} -p {{ port }} -s {{ size }} -F
  {%- if test == "latency" %} -n {{ iterations }}{% else %} -D {{ [duration | round | int, 1] | max }} -q {{ queue_pairs }}{% endif %}
  {%- if bidirectional %} -b{% endif %}
  {%- if memory == "gpu" %} --use_{{ "rocm" if gpu.vendor == "amd" else "cuda" }}=0{% endif %}
  {%- if ":" in peer %} --ipv6-addr{% endif %} {{ args }}
run: >-
  ib_{{ verb }}_{{ "lat" if test == "latency" else "bw" }} -d {{ nic.name }} -i {{ nic.port }}
  {%- if nic.gid_index is not none %} -x {{ nic.gid_index }}{% endif %} -p {{ port }} -s {{ size }} -F
  {%- if test == "latency" %} -n {{ iterations }}{% else %} -D {{ [duration | round | int, 1] | max }} -q {{ queue_pairs }}{% endif %}
  {%- if bidirectional %} -b{% endif %}
  {%- if memory == "gpu" %} --use_{{ "rocm" if gpu.vendor == "amd" else "cuda" }}=0{% endif %}
  {%- if ":" in peer %} --ipv6-addr{% endif %} {{ args }} {{ peer }}
timeout: "{{ duration + 60 }}"

signature: '#bytes\s+#iterations|(Write|Read|Send|Atomic)[\w ]*(BW|Latency)[ _]Test|Waiting for client to connect|Unable to init the socket connection'
parser: perftest
fail_on: 'Completion wi?th error|Failed status \d|Couldn.t connect to|Unable to (init|read to|write to|open file|Connect)|Failed to (exchange|modify QP|complete)'
expect_sizes: "{{ [size] }}"
metrics:
  - {name: bandwidth, better: higher, size_bytes: "{{ size }}", when: test == "bandwidth"}
  - {name: latency, better: lower, size_bytes: "{{ size }}", when: test == "latency"}
  - {name: latency_p99, better: none, size_bytes: "{{ size }}", when: test == "latency", optional: true}
  # For imports.
  - {name: message_rate, better: none, when: false}
  - {name: bandwidth_peak, better: none, when: false}
  - {name: latency_mean, better: none, when: false}
