# shellcheck shell=bash
# Starting each kind of engine from $tree, in the network namespace of private-engine.sh.
# Its data goes to $data, and it answers at $engine_socket.

: "${tree:=}" "${runtime:?}" "${namespace:?}" "${data:?}" "${engine_socket:?}"

launch() {
    spawn engine nsenter --net="$runtime/net" --wd="$runtime/own" "${IN_TREE[@]}" "$tree" "$@"
}

await_engine() {
    wait_until 90 engine_answers || die "the engine did not start: $(tail "$runtime/engine.log")"
}

DOCKERD=(dockerd --host "unix://$engine_socket" --group "$USER_ID" --data-root "$data"
    --exec-root "$runtime/own/exec" --pidfile "$runtime/own/docker.lock"
    --containerd-namespace "$namespace" --containerd-plugins-namespace "$namespace-plugins")

start_docker() {
    launch "$@" "${DOCKERD[@]}"
    await_engine
}

# Engine 29.0 refuses API versions below 1.44. Engines from 25 on can be told to.
start_docker_with_floor() {
    start_docker DOCKER_MIN_API_VERSION=1.44
    if engine_call /v1.43/info >/dev/null; then die "the engine still accepts API 1.43"; fi
}

ROOTLESS=(HOME="$data" XDG_RUNTIME_DIR="$runtime/own" "${AS_USER[@]}")

# link_to PID: a way out for the network namespace of that process, where the tests then run.
link_to() {
    local outside=(nsenter --net="$runtime/net") inside=(nsenter --net="/proc/$1/ns/net")
    "${outside[@]}" sh -ec "
        ip link add rootless type veth peer name uplink netns $1
        ip address add 10.0.3.1/24 dev rootless
        ip link set rootless up
        echo 1 >/proc/sys/net/ipv4/ip_forward
        iptables -t nat -A POSTROUTING -o tap0 -j MASQUERADE"
    "${inside[@]}" sh -ec '
        ip link set lo up
        ip address add 10.0.3.2/24 dev uplink
        ip link set uplink up
        ip route add default via 10.0.3.1'
    # shellcheck disable=SC2034 # for beside.sh
    network=/proc/$1/ns/net
}

# The user-mode networks of rootless engines need /dev/net/tun, which not every machine lets its
# users open. Neither engine is run with them.
start_rootless_docker() {
    chown "$USER_ID:$USER_ID" "$data" "$runtime/own"
    launch "${ROOTLESS[@]}" rootlesskit --state-dir="$runtime/own/rootlesskit" --net=host \
        --copy-up=/etc --copy-up=/run --propagation=rslave unshare --net \
        sh -ec 'rm -f /run/docker /run/containerd /run/xtables.lock; exec "$@"' sh \
        "${DOCKERD[@]}" --group 0 --userland-proxy-path /usr/sbin/docker-proxy
    await_engine
    link_to "$(cat "$runtime/own/docker.lock")"
}

# Podman asks for higher limits than a machine may allow, and for systemd, which it may lack.
configure_podman() {
    cat >"$runtime/containers.conf" <<END
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu):$(ulimit -Hu)"]
log_driver = "k8s-file"
$*
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
exit_command_delay = 20
lock_type = "file"
helper_binaries_dir = ["/usr/lib/podman", "/usr/libexec/podman"]
[network]
network_config_dir = "$data/networks"
END
}

PODMAN_CONF=CONTAINERS_CONF_OVERRIDE=$runtime/containers.conf
PODMAN_OPTIONS=(--root "$data/storage" --runroot "$runtime/own/storage"
    --tmpdir "$runtime/own/libpod" system service --time 0 "unix://$engine_socket")

# Podman reports API 1.44 from 5.8 on. Debian 13 has 5.4, and the helpers for both.
start_newest_podman() {
    local prefix=$SANDBOX_TEST_CACHE/conda/podman podman=podman
    if [ ! -d "$prefix" ] && have micromamba; then
        micromamba create -q -y -p "$prefix" -c conda-forge podman=5.8 >&2
    fi
    [ ! -d "$prefix" ] || podman=$prefix/bin/podman
    configure_podman
    launch "$PODMAN_CONF" "$podman" "${PODMAN_OPTIONS[@]}"
    await_engine
    # As dockerd does, for the tests that run the binary as another user.
    chgrp "$USER_ID" "$engine_socket"
    chmod g+rw "$engine_socket"
}

start_rootless_podman() {
    chown "$USER_ID:$USER_ID" "$data" "$runtime/own"
    configure_podman 'netns = "host"'
    export SANDBOX_TEST_NETWORK=host
    launch "$PODMAN_CONF" "${ROOTLESS[@]}" podman "${PODMAN_OPTIONS[@]}"
    await_engine
}

# Rootless Podman leaves a process that holds its user namespace.
end_pause_process() {
    local file=$runtime/own/libpod/tmp/pause.pid pid
    pid=$(cat "$file" 2>/dev/null) || return 0
    if grep -qsaF "$runtime/" "/proc/$pid/environ" "/proc/$pid/mountinfo"; then kill "$pid"; fi
    rm "$file"
}

stop_engine() {
    end_process engine
    end_pause_process
    end_process slirp4netns
    ip netns delete "$namespace" 2>/dev/null || true
    rm -f "$engine_socket" "$runtime/own/docker.lock"
}
