# shellcheck shell=bash
# A dockerd whose bridge and firewall rules exist only in a network namespace of its own.

namespace=${SANDBOX_TEST_CACHE##*/}
runtime=/run/$namespace
private_socket=$runtime/docker.sock

wants_private_engine() {
    [ "${SANDBOX_TEST_ENGINE:-}" != user ] && is_root && unshare --net true 2>/dev/null
}

# A pid file can outlive its process, so the pid counts only while its arguments name our folder.
is_running() {
    local pid
    pid=$(cat "$runtime/$1.pid" 2>/dev/null) && grep -qsaF "$runtime/" "/proc/$pid/cmdline"
}

has_ended() {
    ! is_running "$1"
}

# spawn NAME CMD...: detached, and without the descriptors that hold engine.sh's locks.
spawn() {
    local name=$1
    shift
    # shellcheck disable=SC2016 # for the inner shell
    setsid --fork sh -c 'echo $$ >"$0" && exec "$@"' "$runtime/$name.pid" "$@" \
        </dev/null >"$runtime/$name.log" 2>&1 8>&- 9>&-
}

end_process() {
    local signal
    for signal in TERM KILL; do
        is_running "$1" || break
        kill "-$signal" "$(cat "$runtime/$1.pid")" 2>/dev/null || true
        wait_until 30 has_ended "$1" || true
    done
    rm -f "$runtime/$1.pid"
}

has_route() {
    [ -n "$(ip -n "$namespace" route show default)" ]
}

make_namespace() {
    ip netns add "$namespace"
    ip -n "$namespace" link set lo up
    # The link puts our folder into the arguments, for is_running.
    ln -sf "/run/netns/$namespace" "$runtime/net"
}

start_network() {
    make_namespace
    spawn slirp4netns slirp4netns --configure --mtu=65520 --disable-host-loopback \
        --netns-type=path "$runtime/net" tap0
    wait_until 10 has_route || die "slirp4netns did not start: $(cat "$runtime/slirp4netns.log")"
}

# nsenter, because `ip netns exec` remounts /sys and so hides the cgroups.
start_dockerd() {
    echo '{}' >"$runtime/daemon.json"
    spawn dockerd nsenter --net="$runtime/net" dockerd --host "unix://$private_socket" \
        --config-file "$runtime/daemon.json" --pidfile "$runtime/docker.lock" \
        --data-root "$SANDBOX_TEST_CACHE/docker" --exec-root "$runtime/exec" \
        --containerd-namespace "$namespace" --containerd-plugins-namespace "$namespace-plugins"
    wait_until 90 engine_answers || die "dockerd did not start: $(tail "$runtime/dockerd.log")"
}

private_engine_is_up() {
    is_running slirp4netns && is_running dockerd && engine_answers
}

# The exec root stays: from it, the next dockerd finds and ends a killed one's containers.
stop_private_engine() {
    end_process dockerd
    end_process slirp4netns
    ip netns delete "$namespace" 2>/dev/null || true
    # A killed dockerd leaves its data root mounted on itself.
    umount "$SANDBOX_TEST_CACHE/docker" 2>/dev/null || true
    rm -f "$private_socket" "$runtime/docker.lock" "$runtime/kept"
}

start_private_engine() {
    note "Starting a private engine in the network namespace $namespace"
    stop_private_engine
    mkdir -p "$runtime"
    start_network
    start_dockerd
    engine_call /containers/prune --request POST >/dev/null
    engine_call /volumes/prune --request POST >/dev/null
}
