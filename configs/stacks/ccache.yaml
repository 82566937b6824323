description: The compiler cache ccache, from source.
uses: cmake
params:
  commit: {default: 8c107aada09df2a40930d7064bbec8120ee76c91, help: "Or a tag"}
source: "https://github.com/ccache/ccache/archive/{{ commit }}.tar.gz"
steps:
  - name: configure
    network: true
    run: >-
      cmake -S . -B .build -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_BUILD_TYPE={{ build_type }}
      -DZSTD_FROM_INTERNET=ON -DHIREDIS_FROM_INTERNET=ON {{ extra }}
check: ccache --version
