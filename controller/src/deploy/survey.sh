# shellcheck shell=dash disable=SC2154
# Says what is installed and what could be. Changes nothing.

echo "uid=$(id -u)"
echo "dir=$dir"
if is_installed; then echo "hash=$("$dir/bin/fleet-agent" hash 2>/dev/null)"; fi

if [ -d /run/systemd/system ] && { [ "$sudo" = true ] || [ "$(id -u)" = 0 ]; }; then
    as_root true ||
        fail "sudo is set for this host, but sudo wants a password or refuses; allow it without one, or set sudo: false"
    # Another user's service stays theirs, and our agent then starts on demand.
    if unit_is_ours || [ ! -e "$unit_file" ]; then
        if [ -n "$configured_dir" ]; then
            echo "service_dir=$dir"
        elif [ -O "$service_dir" ] || [ ! -e "$service_dir" ]; then
            echo "service_dir=$service_dir"
        fi
    fi
fi
if unit_is_ours; then sed 's/^/unit=/' "$unit_file"; fi
