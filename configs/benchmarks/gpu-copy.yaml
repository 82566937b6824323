description: >-
  Bandwidth to, from and within each GPU, or between two with `placement: gpu-pairs`, with the data verified.
  Built into the agent.
params:
  sizes: {type: size, list: true, default: [1GiB], help: "Bytes in one copy; the default is more than a GPU's caches hold"}
  duration: {type: duration, default: 1s, help: "How long to measure each path at each size"}

requires: {gpu: it has no GPU}
placement: gpu
run: >-
  "$FLEET_AGENT" bench gpu-copy --vendor {{ gpu.vendor }} --sizes {{ sizes }}
  --duration {{ duration }}s{% if peer_gpu is defined %} --peer{% endif %}
timeout: "{{ (6 * duration + 300) * sizes | length }}"

parser: jsonl
expect_sizes: "{{ sizes }}"
metrics:
  - {name: bandwidth, better: higher}
