description: Open MPI, with UCX, ROCm or CUDA if it needs such stacks.
uses: autotools
params:
  libraries: {default: internal, choices: [internal, external], help: "Its own copies of hwloc and libevent, or the host's"}
source:
  git: "https://github.com/{{ 'ROCm' if needs.rocm is defined else 'open-mpi' }}/ompi.git"
  ref: "{{ '697a596dde68815fe50db3c2a75a42ddb41b5ef4' if needs.rocm is defined else 'v5.0.7' }}"
  submodules: true
with:
  bootstrap: [./autogen.pl, --force]
  options:
    - [--disable-oshmem, --disable-mpi-fortran, --disable-sphinx, --without-ofi]
    - [--with-pmix=internal, --with-prrte=internal, "--with-hwloc={{ libraries }}", "--with-libevent={{ libraries }}"]
    - "{{ '--with-ucx=' ~ needs.ucx if needs.ucx is defined else '--without-ucx' }}"
    - "{{ '--with-rocm=' ~ needs.rocm if needs.rocm is defined else [] }}"
    # Its own search goes wrong where the toolkit has two libcuda.so, and it then drops CUDA without an error.
    - "{{ ['--with-cuda=' ~ needs.cuda, '--with-cuda-libdir=' ~ needs.cuda ~ '/lib64/stubs'] if needs.cuda is defined else '--without-cuda' }}"
programs: [autoreconf, automake, libtoolize, pkg-config, perl, python3, flex, git]
env:
  MPI_HOME: "{{ prefix }}"
check: ompi_info {% if needs.cuda is defined %}--parsable --all | grep mpi_built_with_cuda_support:value:true{% else %}--version{% endif %}
