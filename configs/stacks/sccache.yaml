description: The compiler cache sccache, as its makers release it.
params:
  version: {default: 0.14.0, help: "The release"}
  arch: {default: "{{ cpu.arch }}", help: "x86_64 or aarch64; by default the host's"}
  sha256: {help: "The download's checksum"}
  redis: {help: "A cache that hosts share: redis://HOST:PORT, or rediss:// for TLS"}
  cache_buster: {help: "Any text; results that were stored under another are not used"}
source:
  url: "https://github.com/mozilla/sccache/releases/download/v{{ version }}/sccache-v{{ version }}-{{ arch }}-unknown-linux-musl.tar.gz"
  sha256: "{{ sha256 }}"
steps:
  - {name: install, run: 'install -D -t "$PREFIX/bin" sccache'}
env:
  SCCACHE_REDIS: "{{ redis }}"
  SCCACHE_C_CUSTOM_CACHE_BUSTER: "{{ cache_buster }}"
  # Its server must outlast the slowest file.
  SCCACHE_IDLE_TIMEOUT: "14400"
check: sccache --version
