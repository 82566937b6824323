# shellcheck shell=dash disable=SC2154
# Puts the agent on a host. It has $size bytes and the hash $hash, and is for the CPU type $arch.

advice="name another with --agent, or with \`agent\` in the hosts file"

require_cpu() {
    [ -z "$arch" ] || [ "$(uname -m)" = "$arch" ] || fail "its CPU is $(uname -m), and this agent is for $arch; $advice"
}

# Takes it from standard input. An old one at $1 stays in place until the new one has proved itself.
receive_agent() {
    make_private "${1%/*}"
    draft=$(mktemp "${1%/*}/upload.XXXXXX") || exit 1
    trap 'rm -f "$draft"' EXIT
    trap 'exit 1' HUP PIPE TERM

    head -c "$size" >"$draft" || fail "cannot write in ${1%/bin/*}; is its disk full?"
    chmod 700 "$draft"
    [ -x "$draft" ] || fail "${1%/bin/*} does not allow execution; set another dir for this host"
    if ! said=$("$draft" hash 2>&1); then
        glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || fail "it has no glibc, which this agent needs; $advice"
        needed=$(echo "$said" | sed -n 's/.*GLIBC_\([0-9.]*\).*not found.*/\1/p' | sort -t. -k2,2n | tail -n 1)
        [ -z "$needed" ] || fail "it has $glibc, and this agent needs $needed; $advice (a release's needs 2.28)"
        fail "the agent does not run there: ${said##*"$draft: "}; $advice"
    fi
    [ "$said" = "$hash" ] || fail "the agent was damaged on its way; try again"
    mv -f "$draft" "$1" || exit 1
    trap - EXIT HUP PIPE TERM
}
