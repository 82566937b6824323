# shellcheck shell=dash disable=SC2154
# Becomes a private agent. A node keeps the program for a week, so that the next job need not send it.

program=$dir/bin/fleet-agent-$hash
require_cpu
make_private "$dir"
if [ ! -x "$program" ]; then
    printf '\nwants=agent\n%s\n' "$ready_marker"
    receive_agent "$program"
    find "$dir/bin" -name 'fleet-agent-*' -mtime +7 -exec rm -f {} +
fi
exec "$program" serve --private --dir "$dir"
