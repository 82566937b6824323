description: Host memory bandwidth for reading, copying and triad, with the data verified. Built into the agent.
params:
  size: {type: size, help: "Bytes over all threads; by default far more than the caches hold"}
  threads: {type: count, help: "By default one for each CPU"}
  duration: {type: duration, default: 500ms, help: "How long to measure each kernel"}

run: >-
  "$FLEET_AGENT" bench memory --duration {{ duration }}s{% if size %}
  --size {{ size }}{% endif %}{% if threads %} --threads {{ threads }}{% endif %}
timeout: "{{ 6 * duration + 300 }}"

parser: jsonl
metrics:
  - {name: bandwidth, better: higher}
