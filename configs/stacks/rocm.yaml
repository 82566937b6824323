description: ROCm, as installed in /opt/rocm-X or /opt/rocm/core-X or at a path, or unpacked from a TheRock tarball.
toolchain: rocm
params:
  version:
    help: >-
      7.14 or 7.14.1 for an install, a path, a nightly such as 10.1.0a20260731, or latest. By default the
      newest installed. On a matrix axis, `all` is every installed version
  family: {default: "{{ 'gfx950-dcgpu' if gpu and gpu.arch == 'gfx950' else 'gfx94X-dcgpu' }}", help: "The tarball's GPU family; by default the host's"}
  tarballs: {default: "https://rocm.nightlies.amd.com/tarball-multi-arch", help: "Where the tarballs are"}
  download:
    type: boolean
    default: "{{ version is string and '/' not in version and (version == 'latest' or 'a20' in version) }}"
    help: Unpack the tarball if the version is not installed; by default only for a nightly
  sha256: {help: "The tarball's checksum"}

needs: []
prefix: "{{ version if version is string and '/' in version else toolchains | installed('rocm', version) }}"
missing: >-
  ROCm{% if version %} {{ version }}{% endif %} is not installed. Install it from
  https://rocm.docs.amd.com, or set the version to a path, a nightly or `latest`

source:
  url: "{{ tarballs }}/therock-dist-linux-{{ family }}-{{ '*' if version == 'latest' else version or '' }}.tar.gz"
  sha256: "{{ sha256 }}"
steps:
  - name: install
    when: download
    run: find . -mindepth 1 -maxdepth 1 -exec mv -t "$PREFIX" {} +

paths: [bin, llvm/bin]
env:
  ROCM_PATH: "{{ prefix }}"
  HIP_PATH: "{{ prefix }}"
check: test -e bin/hipcc || { echo "$PREFIX has no bin/hipcc; install ROCm's development packages"; false; }
