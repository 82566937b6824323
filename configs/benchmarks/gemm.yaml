description: Matrix products on each GPU by cuBLAS or rocBLAS, with the result verified. Built into the agent.
params:
  precisions: {list: true, default: [fp32, fp16, bf16], choices: [fp32, fp16, bf16], help: "Of the inputs and the result; fp32 is never TF32"}
  dimension: {type: count, default: 8192, help: "Rows and columns of each matrix, from 16 to 32768"}
  duration: {type: duration, default: 2s, help: "How long to measure each precision"}

requires: {gpu: it has no GPU}
placement: gpu
run: >-
  "$FLEET_AGENT" bench gemm --vendor {{ gpu.vendor }} --precisions {{ precisions }}
  --dimension {{ dimension }} --duration {{ duration }}s
timeout: "{{ (2 * duration + 300) * precisions | length }}"

parser: jsonl
metrics:
  - {name: compute, better: higher}
