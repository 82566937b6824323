description: UCX, for ROCm or CUDA if it needs such a stack.
uses: autotools
source:
  git: "https://github.com/{{ 'ROCm' if needs.rocm is defined else 'openucx' }}/ucx.git"
  ref: "{{ 'b6a9d47fccce849c28111f05a7fa8f1c930ff17d' if needs.rocm is defined else 'v1.18.1' }}"
with:
  options:
    # What contrib/configure-release turns off.
    - [--disable-logging, --disable-debug, --disable-assertions, --disable-params-check]
    - [--enable-mt, --without-go, --without-java, --without-knem]
    - "{{ '--with-rocm=' ~ needs.rocm if needs.rocm is defined else '--without-rocm' }}"
    - "{{ '--with-cuda=' ~ needs.cuda if needs.cuda is defined else '--without-cuda' }}"
programs: [autoreconf, automake, libtoolize, pkg-config]
# Without these it would build, and quietly have no RDMA.
headers: [infiniband/verbs.h, rdma/rdma_cma.h]
check: |
  ucx_info -v
  {% if needs.rocm is defined %}ls lib*/ucx/libuct_rocm.so{% endif %}
  {% if needs.cuda is defined %}ls lib*/ucx/libuct_cuda.so{% endif %}
