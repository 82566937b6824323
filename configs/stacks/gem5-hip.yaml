description: ROCm 4.0's ROCclr, OpenCL and HIP, patched for gem5. Needs gem5-rocr. Changes the system.
uses: apt
params:
  ref: {default: rocm-4.0.0, help: "Of all three repositories"}
with:
  packages: [llvm-amdgpu, rocm-device-libs, comgr, libncurses5, libtinfo-dev]
# They are one stack because each is built from the others' source and build folders.
sources:
  rocclr: {git: "https://github.com/ROCm-Developer-Tools/ROCclr.git", ref: "{{ ref }}"}
  opencl: {git: "https://github.com/RadeonOpenCompute/ROCm-OpenCL-Runtime.git", ref: "{{ ref }}"}
  hip: {git: "https://github.com/ROCm-Developer-Tools/HIP.git", ref: "{{ ref }}"}
  # Spares the simulator from compiling the copy kernels at each start.
  rocclr-patch: {url: "http://dist.gem5.org/dist/develop/rocm_patches/ROCclr.patch", unpack: false}
  # Without it the loader defines ret_val twice, and does not link.
  icd-patch: {url: "https://github.com/KhronosGroup/OpenCL-ICD-Loader/pull/101/commits/319ba95eb08aa7c622efae50cb62c7cd7de14c1b.patch", unpack: false}
installs_to: /opt/rocm
steps:
  # Their builds ask git for a version, and a source has no history.
  - name: patch
    run: |
      for folder in rocclr opencl hip; do
        git -C "$folder" init -q
        git -C "$folder" -c user.name=fleetctl -c user.email=fleetctl@localhost commit -q --allow-empty -m source
      done
      cat rocclr-patch/* | git -C rocclr apply -v
      cat icd-patch/* | patch --batch --forward -p1 -d opencl/khronos/icd
  - name: rocclr
    run: |
      cmake -S rocclr -B rocclr/build -DCMAKE_BUILD_TYPE=Release -DOPENCL_DIR="$PWD/opencl"
      make -C rocclr/build -j"$JOBS"
  - {name: install-rocclr, system: true, run: make -C rocclr/build install}
  - name: opencl
    run: |
      cmake -S opencl -B opencl/build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$PREFIX" -DUSE_COMGR_LIBRARY=ON
      make -C opencl/build -j"$JOBS" package
  - name: install-opencl
    system: true
    network: true
    run: apt-get install -y ./opencl/build/rocm-opencl-2.0.0-amd64.deb ./opencl/build/rocm-opencl-dev-2.0.0-amd64.deb
  - name: hip
    run: |
      cmake -S hip -B hip/build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$PREFIX" \
        -DHIP_COMPILER=clang -DHIP_PLATFORM=rocclr -DHSA_PATH=/usr/hsa
      make -C hip/build -j"$JOBS"
  - name: install-hip
    system: true
    network: true
    run: |
      make -C hip/build package
      apt-get install -y ./hip/build/hip-base*.deb ./hip/build/hip-rocclr*.deb
      cp -r hip/build/rocclr/CMakeFiles/Export/_opt/rocm/hip/lib/cmake/hip/. "$PREFIX/hip/lib/cmake/hip"
check: ls hip/bin/hipcc
