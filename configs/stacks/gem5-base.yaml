description: For Ubuntu 20.04, what gem5 is built with, and ROCm 4.0.1's repository and driver library. Changes the system.
uses: apt
with:
  repository: https://repo.radeon.com/rocm/apt/4.0.1
  # The only suite that this release has.
  suite: xenial
  key: https://repo.radeon.com/rocm/rocm.gpg.key
  packages:
    - [build-essential, gcc-10, g++-10, cpp-10, cmake, scons, m4, pkg-config, git, wget, gnupg2, rpm, gdb, doxygen]
    - [python3-dev, python-is-python3, python3-pydot, protobuf-compiler, libprotobuf-dev, libprotoc-dev]
    - [libboost-all-dev, libelf-dev, libgoogle-perftools-dev, libhdf5-serial-dev, libpng-dev, zlib1g, zlib1g-dev]
    - [libgflags-dev, libgoogle-glog-dev, mesa-common-dev, hsakmt-roct, hsakmt-roct-dev]
installs_to: /opt/rocm
steps:
  - name: defaults
    system: true
    run: |
      for pair in cc:gcc gcc:gcc c++:g++ g++:g++; do
        update-alternatives --install "/usr/bin/${pair%:*}" "${pair%:*}" "/usr/bin/${pair#*:}-10" 100
      done
      test -e /opt/rocm || ln -s /opt/rocm-4.0.1 /opt/rocm
check: gcc -dumpversion | grep '^10'
