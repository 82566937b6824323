description: ROCm 4.0's runtime ROCR, without the system calls that gem5 lacks. Needs gem5-base. Changes the system.
source: {git: "https://github.com/RadeonOpenCompute/ROCR-Runtime.git", ref: rocm-4.0.0}
installs_to: /opt/rocm
build_env:
  DEBIAN_FRONTEND: noninteractive
steps:
  - name: build
    run: |
      cmake -S src -B src/build -DCMAKE_BUILD_TYPE=Release -DHAVE_MEMFD_CREATE=OFF -DIMAGE_SUPPORT=OFF
      make -C src/build -j"$JOBS" package
  - name: install
    system: true
    network: true
    run: apt-get install -y ./src/build/hsa-rocr-dev*.deb
check: dpkg-query -W hsa-rocr-dev
