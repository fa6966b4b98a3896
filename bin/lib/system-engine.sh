# shellcheck shell=bash
# Starting the Docker engine of a Linux machine.

SYSTEM_SOCKET=/var/run/docker.sock
DOCKERD_LOG=/var/log/dockerd.log

# In the form of BUILD_NEEDS in packages.sh.
# shellcheck disable=SC2034 # for the scripts that source this
SYSTEM_ENGINE_NEEDS='
program:dockerd   docker.io  moby-engine   -
program:iptables  iptables   iptables-nft  -
'

# Asked as root, because the user may not yet be allowed to use the socket.
system_engine_answers() {
    as_root curl -q --silent --fail --noproxy '*' --max-time 5 --unix-socket "$SYSTEM_SOCKET" \
        http://localhost/_ping >/dev/null
}

# With no systemd, dockerd gets no environment: the user's may hold tokens.
start_system_engine() {
    if [ -d /run/systemd/system ]; then
        as_root systemctl enable --now docker && wait_until 60 system_engine_answers && return
        die "Docker did not start; see: journalctl -u docker"
    fi
    # shellcheck disable=SC2016 # for the inner shell
    as_root env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        sh -c 'cd / && exec setsid --fork dockerd </dev/null >>"$0" 2>&1' "$DOCKERD_LOG"
    wait_until 60 system_engine_answers ||
        die "dockerd did not start. $DOCKERD_LOG ends:"$'\n'"$(as_root tail -n 5 "$DOCKERD_LOG")"
    note "With no systemd, dockerd will not start at boot: run this script again then."
}

# with_new_groups CMD...: a group takes effect at the next login, or in a process that sudo starts.
# The variables go through a FIFO: sudo-rs ignores a bare --preserve-env, and sudo logs the value of
# each one that is named to it.
with_new_groups() (
    folder=$(mktemp -d)
    trap 'kill %% 2>/dev/null || true; rm -rf "$folder"' EXIT
    mkfifo "$folder/variables"
    export -p >"$folder/variables" &
    # shellcheck disable=SC2016 # for the inner shell
    sudo -u "$(id -un)" "$BASH" -c 'eval "$(cat "$0")" 2>/dev/null; exec "$@"' "$folder/variables" "$@"
)
