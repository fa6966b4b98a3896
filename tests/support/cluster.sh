#!/usr/bin/env bash
# A real Kubernetes cluster beside the private engine. Each machine of it has namespaces of its own,
# so the end of its first process takes all its processes, mounts and devices along.
# It needs root and cgroup v1. There is no cluster DNS, and nothing enforces a NetworkPolicy.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
self=$root/tests/support/cluster.sh
. "$root/bin/lib/common.sh"
. "$root/tests/support/cache.sh"

VERSION=1.34.3
CONTROLLERS='cpu cpuacct cpuset memory devices freezer blkio pids systemd'
NET=10.77.0
API=https://$NET.1:6443
REGISTRY=localhost:5000 # the engine pushes there without TLS, and the nodes pull from $NET.254
programs=$SANDBOX_TEST_CACHE/cluster
state=$programs/state
group=${SANDBOX_TEST_CACHE##*/}-cluster
PATH=$programs/conda/bin:$programs/deb/usr/bin:$PATH:/usr/sbin:/sbin

usage() {
    note "usage, beside the engine (tests/support/engine.sh run):
    cluster.sh start [NODES] | stop     keep a cluster between runs
    cluster.sh run NODES CMD...         run CMD beside it, starting it if need be
    cluster.sh kill|revive MACHINE PROGRAM    such as: control kube-apiserver, or node1 kubelet"
    exit 2
}

await() {
    wait_until 120 quietly "$@" || die "the cluster did not get to: $*; its logs are in $state"
}

quietly() {
    "$@" >/dev/null 2>&1
}

admin() {
    kubectl --kubeconfig "$state/admin.conf" --cache-dir "$state/cache" "$@"
}

# It unpacks them, and installs nothing.
provide_programs() {
    if [ ! -x "$programs/conda/bin/kubelet" ]; then
        have micromamba || die "the cluster's programs come from conda-forge; install micromamba"
        micromamba create -q -y -p "$programs/conda" -c conda-forge \
            "kubernetes-server=$VERSION" "kubernetes-client=$VERSION" >&2
    fi
    [ ! -x "$programs/deb/usr/bin/etcd" ] || return 0
    mkdir -p "$programs/deb"
    (
        cd "$programs/deb"
        apt-get -qq -o APT::Sandbox::User=root download docker-registry containernetworking-plugins etcd-server
        for package in *.deb; do dpkg -x "$package" .; done
    )
}

# kubeconfig NAME USER GROUP
kubeconfig() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$2,$2,$3" >>"$state/tokens.csv"
    cat >"$state/$1.conf" <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "$API", "certificate-authority": "$state/ca.crt"}}],
 "users": [{"name": "test", "user": {"token": "$token"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}
END
}

make_credentials() {
    local number key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
    openssl req -x509 "${key[@]}" -subj /CN=test-ca -keyout "$state/ca.key" -out "$state/ca.crt"
    openssl req -x509 "${key[@]}" -subj /O=system:masters/CN=apiserver -CA "$state/ca.crt" \
        -CAkey "$state/ca.key" -addext "subjectAltName=IP:$NET.1,IP:127.0.0.1" \
        -addext basicConstraints=CA:FALSE -keyout "$state/api.key" -out "$state/api.crt"
    openssl genrsa -out "$state/accounts.key" 2048
    kubeconfig admin admin system:masters
    kubeconfig user user developers
    for number in 1 2; do kubeconfig node$number system:node:node$number system:nodes; done
}

make_pause_image() (
    mkdir -p "$state/pause"
    cd "$state/pause"
    echo '#include <unistd.h>
int main(void) { for (;;) pause(); }' | cc -static -Os -s -x c -o pause -
    tar cf layer.tar pause
    cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Entrypoint": ["/pause"], "User": "65535:65535"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -c1-64)"]}}
END
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
    tar cf ../pause.tar manifest.json config.json layer.tar
)

# The next four run on a machine.

# service PROGRAM ARGUMENT...: it is started again unless a test has asked for its absence.
service() {
    while :; do
        while [ -e "$own/$1.killed" ]; do sleep 0.1; done
        "$@" >>"/var/log/$1" 2>&1 &
        echo $! >"$own/$1.pid"
        wait $! || sleep 0.1
    done &
}

serve_control() {
    local client=(--kubeconfig "$state/admin.conf" --leader-elect=false --secure-port 0)
    service etcd --data-dir /run/etcd --logger zap --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379
    # Debian's etcd is too old for the watch cache.
    service kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NET.1 \
        --bind-address $NET.1 --tls-cert-file "$state/api.crt" --tls-private-key-file "$state/api.key" \
        --client-ca-file "$state/ca.crt" --token-auth-file "$state/tokens.csv" \
        --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
        --service-account-key-file "$state/accounts.key" --service-account-issuer $API \
        --service-account-signing-key-file "$state/accounts.key" --service-cluster-ip-range 10.79.0.0/24 \
        --kubelet-client-certificate "$state/api.crt" --kubelet-client-key "$state/api.key" \
        --kubelet-preferred-address-types InternalIP --watch-cache=false --allow-privileged \
        --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1
    await admin get --raw /readyz
    service kube-controller-manager "${client[@]}" --root-ca-file "$state/ca.crt" \
        --service-account-private-key-file "$state/accounts.key" --flex-volume-plugin-dir /run/flex
    service kube-scheduler "${client[@]}"
}

serve_node() {
    local number=${1#node}
    sysctl -qw net.ipv4.ip_forward=1
    mkdir -p "$own/cni"
    : >"$own/resolv.conf"
    cat >"$own/cni/10.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.78.$number.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$own/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$own/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = { bin_dir = "$programs/deb/usr/lib/cni", conf_dir = "$own/cni" }
registry.mirrors."$REGISTRY".endpoint = ["http://$NET.254:${REGISTRY#*:}"]
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
END
    cat >"$own/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$own/containerd.sock
authentication: {x509: {clientCAFile: $state/ca.crt}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
podPidsLimit: 4096
resolvConf: $own/resolv.conf
volumePluginDir: /run/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
    service containerd -c "$own/containerd.toml"
    await ctr -a "$own/containerd.sock" -n k8s.io images import "$state/pause.tar"
    await admin get --raw /readyz
    service kubelet --config "$own/kubelet.yaml" --kubeconfig "$state/$1.conf" --node-ip "$NET.1$number"
}

# boot NAME HOST_NUMBER
boot() {
    local controller setting pid own=$state/$1
    read -r pid _ </proc/self/stat # still the outer /proc
    mount -t proc proc /proc
    hostname "$1"
    umount -l /sys
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for controller in $CONTROLLERS; do
        mkdir "/sys/fs/cgroup/$controller"
        mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
    done
    mount -t tmpfs tmpfs /run
    mkdir -p "$own/lib" "$own/log"
    mount --bind "$own/lib" /var/lib
    mount --bind "$own/log" /var/log
    # The kubelet insists on these values, which are the whole kernel's. It is shown copies.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"/run/${setting##*/}"
        mount --bind "/run/${setting##*/}" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
    echo "$pid" >"$own/pid"
    await ip link show eth0
    ip link set lo up
    ip address add "$NET.$2/24" dev eth0
    ip link set eth0 up
    ip route add default via $NET.254
    "serve_${1%[0-9]}" "$1"
    wait
}

join_groups() {
    local controller folder
    for controller in $CONTROLLERS; do
        for folder in "/sys/fs/cgroup/$controller/$group"{,"/$1"}; do
            mkdir -p "$folder"
            if [ "$controller" = cpuset ]; then
                cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
                cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
            fi
        done
        echo $$ >"$folder/cgroup.procs"
    done
}

# The registry's machine shares the engine's network.
enter() {
    join_groups "$1"
    if [ "$1" = registry ]; then
        printf 'version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: ":%s"}\n' \
            "$state/registry/files" "${REGISTRY#*:}" >"$state/registry/config.yml"
        echo $$ >"$state/registry/pid"
        exec docker-registry serve "$state/registry/config.yml"
    fi
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child "$self" boot "$@"
}

# start_machine NAME [HOST_NUMBER]
start_machine() {
    mkdir -p "$state/$1"
    env -i PATH="$PATH" SANDBOX_TEST_CACHE="$SANDBOX_TEST_CACHE" HOME="$state/$1" \
        setsid --fork "$self" enter "$@" </dev/null >"$state/$1/machine.log" 2>&1
    await test -s "$state/$1/pid"
    [ $# = 1 ] && return
    ip link add "to-$1" type veth peer name eth0 netns "$(cat "$state/$1/pid")"
    ip link set "to-$1" master cluster up
}

has_no_taint() {
    [ -z "$(admin get nodes -o 'jsonpath={..taints}')" ]
}

is_ours() {
    grep -qs "/$group/" "/proc/$1/cgroup"
}

is_up() {
    [ -s "$state/control/pid" ] && is_ours "$(cat "$state/control/pid")" && quietly ip link show cluster
}

stop() {
    local file controller
    for file in "$state"/*/pid; do
        if [ -s "$file" ] && is_ours "$(cat "$file")"; then kill -KILL "$(cat "$file")"; fi
    done
    for controller in $CONTROLLERS; do
        [ ! -d "/sys/fs/cgroup/$controller/$group" ] ||
            await find "/sys/fs/cgroup/$controller/$group" -depth -type d -delete
    done
    quietly ip link delete cluster || true
    for file in -i -o; do quietly iptables -D DOCKER-USER $file cluster -j ACCEPT || true; done
    rm -rf --one-file-system "$state"
}

start() {
    local number way
    [ -d /sys/fs/cgroup/pids ] || die "the tests' cluster needs cgroup v1"
    provide_programs
    stop
    note "Starting a cluster of Kubernetes $VERSION with $1 node(s)"
    mkdir -p "$state"
    make_credentials 2>"$state/openssl.log"
    make_pause_image
    ip link add cluster type bridge
    ip address add $NET.254/24 dev cluster
    ip link set cluster up
    # Pods reach the mock servers, which are the engine's containers.
    for way in -i -o; do iptables -I DOCKER-USER $way cluster -j ACCEPT; done
    start_machine registry
    start_machine control 1
    for number in $(seq "$1"); do
        start_machine "node$number" "1$number"
        ip route add "10.78.$number.0/24" via "$NET.1$number"
    done
    for number in $(seq "$1"); do await admin wait --for condition=Ready "node/node$number"; done
    await admin get serviceaccount default
    await has_no_taint
}

[ "$(readlink /proc/self/ns/net)" != "$(readlink /proc/1/ns/net)" ] || [ "${1:-}" = boot ] ||
    die "the tests' cluster needs the private engine, and so root"
case ${1:-} in
enter | boot | stop) "$@" ;;
start) start "${2:-2}" ;;
run)
    if ! is_up; then
        trap stop EXIT
        start "$2"
    fi
    SANDBOX_TEST_CLUSTER=$programs "${@:3}"
    ;;
kill)
    touch "$state/$2/$3.killed"
    nsenter --target "$(cat "$state/$2/pid")" --pid kill -KILL "$(cat "$state/$2/$3.pid")"
    ;;
revive) rm -f "$state/$2/$3.killed" ;;
*) usage ;;
esac
