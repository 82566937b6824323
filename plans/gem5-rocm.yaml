# The ROCm 4.0 that gem5's GPU model runs, in an Ubuntu 20.04 image. It then builds gem5, and
# simulates a program of one kernel: how long that takes in simulated time, and on the host. It needs no GPU.
#
#   fleetctl run plans/gem5-rocm.yaml
#
#   --set gem5=$HOME/gem5          a checkout; or '#BRANCH', or URL#REF
#   --only hacc                    only the ROCm stack
name: gem5-rocm
container: ubuntu:20.04

vars:
  gpu_targets: [gfx900, gfx902]
  gem5: null
repeat: 3

stacks:
  - uses: gem5-base
  - uses: gem5-rocr
  - uses: gem5-hip
  - {uses: gem5-rocblas, with: {gpu_targets: "{{ gpu_targets }}"}}
  - uses: gem5-miopen
  - uses: hacc
  - {uses: gem5, source: "{{ gem5 }}", needs: [gem5-base]}
  - name: square
    needs: [hacc]
    source: {git: "https://github.com/gem5/gem5-resources.git", ref: b9976264fcf6624a40a9b758ae19b6d6b64e9dda, sparse: src/gpu/square}
    steps:
      - name: build
        run: |
          mkdir -p "$PREFIX/bin"
          /opt/rocm/hip/bin/hipcc --amdgpu-target={{ gpu_targets | join(',') }} src/gpu/square/square.cpp -o "$PREFIX/bin/square"

benchmarks:
  - name: square
    run: |
      gem5.opt "$GEM5_CONFIGS/example/apu_se.py" -n 3 -c {{ stacks.square.prefix }}/bin/square
      awk '$1 == "simSeconds" { simulated += $2 } $1 == "hostSeconds" { host += $2 }
        END { if (host) printf "simulated=%.9f host=%.2f\n", simulated, host }' m5out/stats.txt
    timeout: 2h
    must_match: PASSED
    metrics:
      - {name: host_time, unit: s, better: lower, regex: ' host=([\d.]+)'}
      - {name: simulated_time, unit: s, better: none, regex: '^simulated=([\d.]+)'}
