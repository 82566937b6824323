description: An installed CUDA toolkit, in /usr/local/cuda-X or at a path.
toolchain: cuda
params:
  version: {help: "12 or 12.9, or a path. By default the newest installed. On a matrix axis, `all` is every installed version"}

needs: []
prefix: "{{ version if version is string and '/' in version else toolchains | installed('cuda', version) }}"
missing: >-
  CUDA{% if version %} {{ version }}{% endif %} is not installed. Install it from
  https://developer.nvidia.com/cuda-downloads, or set the version to a path
env:
  CUDA_HOME: "{{ prefix }}"
check: test -e bin/nvcc || { echo "$PREFIX has no bin/nvcc"; false; }
