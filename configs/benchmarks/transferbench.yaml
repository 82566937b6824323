description: Copies between every two CPUs and AMD GPUs of a host, with TransferBench's p2p preset.
params:
  size: {type: size, default: 256MiB, help: "Of each copy"}
  gpus: {type: count, default: "{{ gpu.count if gpu and gpu.count else 1 }}", help: "How many it must find; by default the host's usable ones"}

requires:
  gpu.vendor == "amd": it has no AMD GPU
run: TransferBench p2p {{ size }}
timeout: 30m

signature: '^TransferBench v|^Bytes Per Direction|copy peak bandwidth GB/s \['
parser: transferbench
# Where it finds no GPU it measures the CPUs alone.
must_match: ['^ *GPU \d+ +->', '^ *GPU 0*{{ gpus - 1 }} +->']
fail_on: '\[ERROR\]|Unexpected mismatch'
metrics:
  - {name: bandwidth, better: higher, size_bytes: "{{ size }}"}
