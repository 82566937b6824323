# shellcheck shell=dash
# Comes before every script that runs on a host: finds the agent's folder and makes sure that it is safe.

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Whoever can rename a folder above it can put another in its place. Also sets $mode to its own.
require_safe_parents() {
    above=$1
    while [ -n "${above%/*}" ]; do above=${above%/*} && set -- "$@" "$above"; done
    mode=
    while read -r owner rights path; do
        if [ -z "$mode" ]; then
            mode=$rights
            continue
        fi
        case $rights in
        [1357]???) ;;
        *[2367]) fail "anybody can replace what is in $path; set another dir for this host" ;;
        esac
        # System accounts, and the owner that NFS and user namespaces show for root, are trusted.
        [ "$owner" -lt 1000 ] || [ "$owner" = 65534 ] || [ -O "$path" ] ||
            fail "$path belongs to another user; set another dir for this host"
    done <<END
$(stat -L -c '%u %a %n' "$@")
END
}

# Nothing in a folder is run or trusted before it has passed this.
require_private() {
    [ ! -L "$1" ] || fail "$1 is a link; set another dir for this host"
    [ -d "$1" ] || fail "$1 is not a folder; set another dir for this host"
    [ -O "$1" ] || fail "$1 belongs to another user; set another dir for this host"
    require_safe_parents "$1"
    case $mode in
    *00) return ;;
    # Empty, and nobody else can write there: a folder that was made for us.
    *[0145][0145]) [ -z "$(ls -A "$1")" ] && chmod 700 "$1" && return ;;
    esac
    fail "$1 is open to other users (mode $mode); chmod 700 it, or set another dir for this host"
}

make_private() {
    [ -e "$1" ] || [ -L "$1" ] || (umask 077 && mkdir -p "$1") || exit 1
    require_private "$1"
}

service_dir=/var/lib/fleet
unit_file=/etc/systemd/system/fleet-agent.service
case ${configured_dir-} in
\~/*) dir=$HOME/${configured_dir#??} ;;
?*) dir=$configured_dir ;;
*)
    dir=$service_dir
    [ -O "$dir" ] || dir=/var/tmp/fleet-${USER-}
    [ -O "$dir" ] || dir=/var/tmp/fleet-$(id -un 2>/dev/null || id -u)
    ;;
esac

is_installed() {
    [ -e "$dir" ] || [ -L "$dir" ] || return 1
    require_private "$dir"
    [ -f "$dir/bin/fleet-agent" ]
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# The service, if there is one, runs as this user.
unit_is_ours() {
    grep -qx "User=$(id -u)" $unit_file 2>/dev/null
}
