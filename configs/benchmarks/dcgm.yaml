description: NVIDIA's diagnostics, with dcgmi diag. It passes or fails, and gives no figures.
params:
  level: {default: "2", choices: ["2", "3", "4"], help: "Higher takes longer. Level 1 tests no hardware"}
  allow_skips: {type: boolean, default: false, help: "Pass although it skipped a test of PCIe, memory or stress"}
  args: {list: true, default: [], help: "More arguments"}

requires:
  gpu.vendor == "nvidia": it has no NVIDIA GPU
run: dcgmi diag -r {{ level }} {{ args }}
timeout: 4h

signature: '^\| Diagnostic +\| Result|Successfully ran diagnostic'
must_match:
  # A skip is no pass: something beyond the software checks must have run.
  - '^[+|]-+ +(Integration|Hardware|Stress) .*\n(\|.*\n)*?\|[^|\n]*\| *Pass'
  - '^\| .*\n\+-+\+-+\+\n([^|+]|\z)'
fail_on:
  - '\| *(GPU ?\d+: *)?(Fail|Warn)\b'
  # A skip of only some GPUs is on a later row, under the test's Pass.
  - '{% if not allow_skips %}(?i)^\| *(pcie|(gpu )?memory|diagnostic|memtest|memory.bandwidth|targeted.\w+) *\|(.*\n\| *((Warning|Info|Error)[^|\n]*)?\|)* *(GPU ?\d+: *)?Skip\b{% endif %}'
