description: rocSHMEM's Python package with its tests, in a virtual environment. Needs rocshmem.
uses: rocm-systems
params:
  packages: {list: true, default: [pytest, pyyaml], help: "What its tests need from PyPI"}
source: {sparse: [projects/rocshmem, python/rocshmem]}
programs: [python3]
steps:
  - name: configure
    run: |
      for folder in python/rocshmem projects/rocshmem/python python; do if test -f "$folder/pyproject.toml"; then break; fi; done
      test -f "$folder/pyproject.toml" || { echo "error: this rocSHMEM has no Python package; use --skip wheel"; exit 1; }
      ln -s "$folder" .package
      python3 -m venv "$PREFIX"
  - name: build
    network: true
    run: CMAKE_BUILD_PARALLEL_LEVEL=$JOBS "$PREFIX/bin/pip" wheel --wheel-dir "$PREFIX/wheels" --no-deps "$(realpath .package)"
  - name: install
    network: true
    run: |
      "$PREFIX/bin/pip" install "$PREFIX"/wheels/*.whl {{ packages }}
      cp -r .package/tests "$PREFIX/tests"
env:
  ROCSHMEM_PYTHON_TESTS: "{{ prefix }}/tests"
