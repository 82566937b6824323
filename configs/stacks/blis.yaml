description: AMD's build of the BLAS library BLIS. Only for x86-64. Needs aocc, for its OpenMP library.
uses: download
params:
  version: {default: "4.0", help: "The release. Others may need their url too"}
  integers: {default: LP64, choices: [LP64, ILP64], help: "32-bit or 64-bit indices"}
  arch: {default: "{{ cpu.arch }}", choices: [x86_64, aarch64], help: "By default the host's"}
when: arch == "x86_64"
licence: AMD's end-user licence for AOCL-BLIS, shown with the download at https://www.amd.com/en/developer/aocl/aocl-archives.html
with:
  url: "https://download.amd.com/developer/eula/blis/blis-{{ version | replace('.', '-') }}/aocl-blis-linux-aocc-{{ version }}.tar.gz"
steps:
  - name: install
    run: for part in lib include; do mv "$part"/{{ integers }} "$PREFIX/$part"; done
env:
  BLIS_HOME: "{{ prefix }}"
check: ls lib/libblis*
