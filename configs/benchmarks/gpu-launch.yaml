description: Kernel launch latency on each GPU, with every launch counted. Built into the agent.
params:
  duration: {type: duration, default: 1s, help: "How long to measure each mode"}

requires: {gpu: it has no GPU}
placement: gpu
run: '"$FLEET_AGENT" bench gpu-launch --vendor {{ gpu.vendor }} --duration {{ duration }}s'
timeout: "{{ 4 * duration + 300 }}"

parser: jsonl
metrics:
  - {name: latency, better: lower}
