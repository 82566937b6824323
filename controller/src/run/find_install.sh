# shellcheck shell=dash
# Prints where the install in $PREFIX really is, a fingerprint of its programs and libraries, and
# which of the programs named as arguments it has.

[ -d "$PREFIX" ] || { echo "$PREFIX does not exist" >&2; exit 1; }
cd "$PREFIX" || exit
pwd -P
find . bin/ lib/ lib64/ -maxdepth 1 ! -type d -exec stat -Lc '%n %s %Y' {} + 2>/dev/null | LC_ALL=C sort | cksum
for program; do
    if [ -x "bin/$program" ]; then echo "$program"; fi
done
