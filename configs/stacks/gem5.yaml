description: The gem5 simulator with its GPU model. Needs gem5-base.
params:
  target: {default: VEGA_X86, help: "The build configuration"}
source: {git: "https://github.com/gem5/gem5.git", ref: v24.0.0.0}
programs: [scons, c++, python3, m4]
memory_per_job: 2GiB
timeout: 12h
steps:
  - name: build
    run: scons -j"$JOBS" build/{{ target }}/gem5.opt
  - name: install
    run: |
      install -D -t "$PREFIX/bin" build/{{ target }}/gem5.opt
      cp -r configs "$PREFIX"
env:
  GEM5_CONFIGS: "{{ prefix }}/configs"
check: ls bin/gem5.opt configs/example/apu_se.py
