description: The user-space half of NVIDIA's MLNX_OFED, for Ubuntu. No kernel module or firmware is touched. Changes the system.
uses: download
params:
  version: {default: 24.10-1.1.4.0, help: "The release"}
  distribution: {default: ubuntu24.04, help: "As the download's name has it"}
  arch: {default: "{{ cpu.arch }}", choices: [x86_64, aarch64], help: "By default the host's"}
  extra: {list: true, default: [], help: "More arguments for mlnxofedinstall"}
licence: NVIDIA's end-user licence for MLNX_OFED, shown at https://network.nvidia.com/products/infiniband-drivers/linux/mlnx_ofed/
with:
  url: "https://content.mellanox.com/ofed/MLNX_OFED-{{ version }}/MLNX_OFED_LINUX-{{ version }}-{{ distribution }}-{{ arch }}.tgz"
build_env:
  DEBIAN_FRONTEND: noninteractive
steps:
  - name: install
    system: true
    network: true
    run: |
      apt-get update
      ./mlnxofedinstall --all --force --user-space-only --without-fw-update --without-ucx-cuda {{ extra }}
check: ofed_info -s
