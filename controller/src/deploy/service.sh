# shellcheck shell=dash disable=SC2154
# Installs the unit and starts the service. With Type=notify, that returns once the agent listens.

printf %s "$unit" | as_root tee "$unit_file.new" >/dev/null || exit 1
as_root chmod 644 "$unit_file.new" || exit 1
as_root mv -f "$unit_file.new" "$unit_file" || exit 1
# SELinux lets systemd start only what is labelled as a program.
if selinuxenabled 2>/dev/null; then as_root chcon -t bin_t "$target/bin/fleet-agent" || exit 1; fi
as_root systemctl daemon-reload || exit 1
as_root systemctl enable --quiet fleet-agent || exit 1
as_root systemctl restart fleet-agent || fail "the service did not start; see journalctl -u fleet-agent"
