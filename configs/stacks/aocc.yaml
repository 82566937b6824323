description: AMD's compilers AOCC, from their Debian package. Only for x86-64. Changes the system.
uses: download
params:
  version: {default: 4.0.0, help: "The release. Others may need their url too"}
  arch: {default: "{{ cpu.arch }}", choices: [x86_64, aarch64], help: "By default the host's"}
when: arch == "x86_64"
licence: AMD's end-user licence for AOCC, https://www.amd.com/en/developer/aocc/aocc-compiler/eula.html
with:
  url: "https://download.amd.com/developer/eula/aocc-compiler/aocc-compiler-{{ version }}_1_amd64.deb"
source: {url: "{{ url }}", sha256: "{{ sha256 }}", unpack: false}
installs_to: "/opt/AMD/aocc-compiler-{{ version }}"
build_env:
  DEBIAN_FRONTEND: noninteractive
steps:
  - name: install
    system: true
    network: true
    run: |
      apt-get update
      apt-get install -y ./*.deb
check: bin/clang --version
