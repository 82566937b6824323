# The package that brings a program or header that a recipe needs. A program that is not here is
# taken to have a package of its own name.
cc: {apt: gcc, dnf: gcc}
c++: {apt: g++, dnf: gcc-c++}
autoreconf: {apt: autoconf, dnf: autoconf}
libtoolize: {apt: libtool, dnf: libtool}
pkg-config: {apt: pkg-config, dnf: pkgconf-pkg-config}
ninja: {apt: ninja-build, dnf: ninja-build}
python3: {apt: python3 python3-venv python3-dev, dnf: python3 python3-devel}
numa.h: {apt: libnuma-dev, dnf: numactl-devel}
zlib.h: {apt: zlib1g-dev, dnf: zlib-devel}
pci/pci.h: {apt: libpci-dev, dnf: pciutils-devel}
infiniband/verbs.h: {apt: libibverbs-dev, dnf: rdma-core-devel}
infiniband/umad.h: {apt: libibumad-dev, dnf: rdma-core-devel}
infiniband/mlx5dv.h: {apt: libibverbs-dev, dnf: rdma-core-devel}
rdma/rdma_cma.h: {apt: librdmacm-dev, dnf: rdma-core-devel}
gfortran: {apt: gfortran, dnf: gcc-gfortran}
xxd: {apt: xxd, dnf: vim-common}
