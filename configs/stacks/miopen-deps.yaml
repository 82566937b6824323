description: The libraries that MIOpen's source lists, built by rbuild. Needs rocm or therock.
uses: rocm-libraries
params:
  fin: {type: boolean, default: false, help: "Also those of its tuning driver, Fin"}
  provided: {list: true, default: [composablekernel, composable_kernel, half, nlohmann], help: "What to strike from its list, since other stacks bring it"}
source: {sparse: projects/miopen}
sources:
  .cget: "https://github.com/pfultz2/cget/archive/b5dd36cafa2804e6146c5021eb2469c4b2d3ad42.tar.gz"
  .rbuild: "https://github.com/RadeonOpenCompute/rbuild/archive/c33b1a7e74ae7f72379364b523f73d30fd4d765c.tar.gz"
with:
  folders: [projects/miopen, .]
programs: [python3]
steps:
  - name: configure
    network: true
    run: |
      python3 -m venv .venv
      .venv/bin/pip install ./.cget
      .venv/bin/pip install ./.rbuild
  - name: build
    network: true
    run: |
      PATH=$PWD/.venv/bin:$PATH
      for folder in {{ folders }}; do if test -f "$folder/rbuild.ini"; then break; fi; done
      cd "$folder"
      for name in {{ provided }}; do sed -i "\|$name|d" requirements.txt; done
      # rbuild would remove an empty prefix, which in a container is a mount.
      touch "$PREFIX/.keep"
      rbuild prepare -s {{ 'fin' if fin else 'develop' }} -d "$PREFIX" --cc {{ rocm_path }}/llvm/bin/clang --cxx {{ rocm_path }}/llvm/bin/clang++ \
        -DGPU_ARCHS={{ gpu_targets | join(';') }} {{ extra }}
  - {name: install, when: false, run: "true"}
