description: Intel's Memory Latency Checker 3.12. Only for x86-64.
uses: download
params:
  arch: {default: "{{ cpu.arch }}", choices: [x86_64, aarch64], help: "By default the host's"}
when: arch == "x86_64"
licence: Intel's licence for MLC, shown with the download at https://www.intel.com/content/www/us/en/developer/articles/tool/intelr-memory-latency-checker.html
with:
  url: https://downloadmirror.intel.com/866182/mlc_v3.12.tgz
steps:
  - {name: install, run: 'install -D -t "$PREFIX/bin" Linux/mlc'}
check: test -x bin/mlc
