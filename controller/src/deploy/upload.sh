# shellcheck shell=dash disable=SC2154
# Takes the agent from standard input. The old one stays in place until the new one has proved itself.

if [ -n "$as_service" ] && [ ! -e "$target" ] && ! (umask 077 && mkdir -p "$target" 2>/dev/null); then
    as_root install -d -m 700 -o "$(id -u)" -g "$(id -g)" "$target" || exit 1
fi
make_private "$target"
make_private "$target/bin"
draft=$(mktemp "$target/bin/upload.XXXXXX") || exit 1
trap 'rm -f "$draft"' EXIT
trap 'exit 1' HUP PIPE TERM

head -c "$size" >"$draft" || fail "cannot write in $target; is its disk full?"
chmod 700 "$draft"
[ -x "$draft" ] || fail "$target does not allow execution; set another dir for this host"
said=$("$draft" hash 2>&1) || fail "the agent does not run there: ${said##*"$draft: "}"
[ "$said" = "$hash" ] || fail "the agent was damaged on its way"
mv -f "$draft" "$target/bin/fleet-agent" || exit 1
