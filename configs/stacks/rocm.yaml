description: ROCm, as installed in /opt/rocm-X or /opt/rocm/core-X or at a path, or from AMD's packages, or unpacked from a TheRock tarball.
uses: apt
toolchain: rocm
params:
  version:
    help: >-
      7.14 or 7.14.1 for an install, a path, a nightly such as 10.1.0a20260731, or latest. By default the
      newest installed, or an image's /opt/rocm. On a matrix axis, `all` is every installed version
  family: {default: "{{ 'gfx950-dcgpu' if gpu and gpu.arch == 'gfx950' else 'gfx94X-dcgpu' }}", help: "The tarball's GPU family; by default the host's"}
  tarballs: {default: "https://rocm.nightlies.amd.com/tarball-multi-arch", help: "Where the tarballs are"}
  download:
    type: boolean
    default: "{{ version is string and '/' not in version and (version == 'latest' or 'a20' in version) }}"
    help: Unpack the tarball if the version is not installed; by default only for a nightly
  tarball: {default: "{{ tarballs }}/therock-dist-linux-{{ family }}-{{ '*' if version == 'latest' else version or '' }}.tar.gz", help: "Derived: its URL"}
  sha256: {help: "The tarball's checksum"}
  install: {type: boolean, default: false, help: "Install AMD's packages if the version is not installed. Changes the system"}
  gpu_targets: {list: true, default: "{{ gpu.arch if gpu and gpu.vendor == 'amd' and gpu.arch else 'gfx942' }}", help: "Whose TheRock packages to install; by default the host's GPU, else gfx942"}
  distribution: {default: ubuntu2404, help: "The system, as TheRock's repository names it"}
  numbers:
    type: integer
    list: true
    default: "{{ (version | split('.') | list + [0, 0])[:3] if version is string and version | replace('.', '') | list | reject('in', '0123456789') | list == [] else none }}"
    help: "Derived: a release's three numbers"
  legacy: {type: boolean, default: "{{ numbers is not none and numbers < [7, 9] }}", help: "Derived: whether it is packaged as before TheRock"}
  release: {default: "{{ numbers[:3 if legacy else 2] | join('.') if numbers else none }}", help: "Derived: the version in the names of its packages and folder"}
  home: {default: "{{ ('/opt/rocm-' if legacy else '/opt/rocm/core-') ~ release if release else none }}", help: "Derived: where its packages put it"}
  packaged: {type: boolean, default: "{{ install and not download and release is not none }}", help: "Derived: whether packages are to be installed"}
with:
  # The repository of X.Y.0 is called X.Y.
  repository: >-
    {{ none if not packaged
    else 'https://repo.radeon.com/rocm/apt/' ~ numbers[:3 if numbers[2] else 2] | join('.') if legacy
    else 'https://repo.amd.com/rocm/packages-multi-arch/' ~ distribution }}
  suite: "{{ none if legacy else 'stable' }}"
  key: "{{ 'https://repo.radeon.com/rocm/rocm.gpg.key' if legacy else 'https://repo.amd.com/rocm/packages/gpg/rocm.gpg' }}"
  prefer: "{{ 'repo.radeon.com' if legacy else none }}"
  packages: >-
    {{ [] if not packaged else ['rocm' ~ release] if legacy
    else ['amdrocm-developer-tools@', 'amdrocm-runtime-dev@', 'amdrocm-runtime@', 'amdrocm-llvm@', 'amdrocm-sysdeps@'] | map('replace', '@', release) | list }}
  # Not every release has every GPU's.
  optional: >-
    {{ [] if not packaged or legacy
    else [gpu_targets | map('replace', 'gfx', 'amdrocm-core' ~ release ~ '-gfx') | list,
    gpu_targets | map('replace', 'gfx', 'amdrocm-core-dev' ~ release ~ '-gfx') | list] }}

needs: []
prefix: >-
  {{ version if version is string and '/' in version
  else toolchains | installed('rocm', version) if not container
  else none if download or packaged
  else home if version else '/opt/rocm' }}
installs_to: "{{ home if packaged else none }}"
missing: >-
  ROCm{% if version %} {{ version }}{% endif %} is not installed. Install it from
  https://rocm.docs.amd.com, or set the version to a path, a nightly or `latest`

source:
  url: "{{ tarball if download else none }}"
  sha256: "{{ sha256 }}"
steps:
  # TheRock's packages need /opt/rocm as a folder, and the older ones make it a link to one of their versions.
  - name: prepare
    when: packaged and not legacy
    system: true
    run: if test -L /opt/rocm; then update-alternatives --remove-all rocm; fi
  - name: install
    when: download
    run: find . -mindepth 1 -maxdepth 1 -exec mv -t "$PREFIX" {} +

paths: [bin, llvm/bin]
env:
  ROCM_PATH: "{{ prefix }}"
  HIP_PATH: "{{ prefix }}"
check: test -e bin/hipcc || { echo "$PREFIX has no bin/hipcc; install ROCm's development packages"; false; }
