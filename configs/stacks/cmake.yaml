description: Any project that is built by CMake. Other recipes use it.
params:
  folders: {list: true, default: [.], help: "Where the project may lie in its source; the first that has a CMakeLists.txt counts"}
  options: {list: true, default: [], help: "Arguments for cmake"}
  extra: {list: true, default: [], help: "More arguments for cmake, which win over the recipe's"}
  build_type: {default: Release, help: "CMAKE_BUILD_TYPE"}
  jobs: {type: count, help: "Compilers at a time; by default as many as cores and memory allow"}
programs: [cmake, c++, make]
build_env:
  CMAKE_PREFIX_PATH: "{{ needs | items | map('last') | unique | reverse | join(':') or none }}"
steps:
  # A place for recipes that use this one.
  - {name: prepare, when: false, run: "true"}
  - name: configure
    run: |
      for folder in {{ folders }}; do if test -f "$folder/CMakeLists.txt"; then break; fi; done
      cmake -S "$folder" -B .build -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_BUILD_TYPE={{ build_type }} {{ options }} {{ extra }}
  - name: build
    run: cmake --build .build --parallel {% if jobs %}{{ jobs }}{% else %}"$JOBS"{% endif %}
  - name: install
    run: cmake --install .build
