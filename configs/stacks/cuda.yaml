description: An installed CUDA toolkit, in /usr/local/cuda-X or at a path.
toolchain: cuda
params:
  version: {help: "12 or 12.9, or a path. By default the newest installed, or an image's /usr/local/cuda. On a matrix axis, `all` is every installed version"}

needs: []
prefix: >-
  {{ version if version is string and '/' in version
  else '/usr/local/cuda' ~ ('-' ~ version if version else '') if container
  else toolchains | installed('cuda', version) }}
missing: >-
  CUDA{% if version %} {{ version }}{% endif %} is not installed. Install it from
  https://developer.nvidia.com/cuda-downloads, or set the version to a path
env:
  CUDA_HOME: "{{ prefix }}"
check: test -e bin/nvcc || { echo "$PREFIX has no bin/nvcc"; false; }
