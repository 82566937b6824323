# shellcheck shell=dash disable=SC2154
# Makes the folder $target, and puts the agent there.

require_cpu
if [ -n "$as_service" ] && [ ! -e "$target" ] && ! (umask 077 && mkdir -p "$target" 2>/dev/null); then
    as_root install -d -m 700 -o "$(id -u)" -g "$(id -g)" "$target" || exit 1
fi
make_private "$target"
receive_agent "$target/bin/fleet-agent"
