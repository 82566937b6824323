description: TCP ping-pong latency or one-way bandwidth. Built into the agent.
params:
  test: {default: bandwidth, choices: [latency, bandwidth], help: "What to measure"}
  sizes:
    type: size
    list: true
    default: "{{ [8] if test == 'latency' else ['1MiB'] }}"
    help: Message sizes; by default 8 bytes for latency and 1MiB for bandwidth
  duration: {type: duration, default: 1s, help: "How long to measure each size"}
  streams: {type: count, default: 1, help: "Connections at once"}
  buffer: {type: size, help: "Socket buffer size, instead of the kernel's own tuning"}

server: >-
  "$FLEET_AGENT" bench tcp-server --port {{ port }}{% if peer == "127.0.0.1" %} --loopback{% endif %}{% if buffer %}
  --buffer {{ buffer }}{% endif %}
run: >-
  "$FLEET_AGENT" bench tcp --connect {{ peer }} --port {{ port }} --test {{ test }}
  --sizes {{ sizes }} --duration {{ duration }}s --streams {{ streams }}{% if buffer %} --buffer {{ buffer }}{% endif %}
timeout: "{{ (2 * duration + 300) * sizes | length }}"
idle_timeout: "{{ 2 * duration + 300 }}"

parser: jsonl
expect_sizes: "{{ sizes }}"
metrics:
  - {name: latency, better: lower, when: test == "latency"}
  - {name: latency_p99, better: none, when: test == "latency"}
  - {name: bandwidth, better: higher, when: test == "bandwidth"}
