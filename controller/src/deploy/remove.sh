# shellcheck shell=dash disable=SC2154
# Removes what we put in $target and nothing else. Other hosts may share that folder.

if [ -n "$with_service" ]; then
    [ "$sudo" = true ] || [ "$(id -u)" = 0 ] || fail "removing the service needs root; set sudo: true for this host"
    as_root systemctl disable --quiet --now fleet-agent || exit 1
    as_root rm -f "$unit_file" || exit 1
    as_root systemctl daemon-reload || exit 1
fi
if [ -e "$target" ]; then
    require_private "$target"
    rm -rf "${target:?}/$(uname -n)" || exit 1
    set -- "$target"/*/agent.lock
    if [ ! -e "$1" ]; then
        rm -rf "${target:?}/stacks"
        rm -f "$target"/bin/fleet-agent* "$target"/bin/upload.*
        rmdir "$target/bin" "$target" 2>/dev/null
        [ -z "$with_service" ] || as_root rmdir "$target" 2>/dev/null
    fi
fi
