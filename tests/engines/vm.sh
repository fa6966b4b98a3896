#!/usr/bin/env bash
# vm.sh CMD...: runs CMD beside an engine in a virtual machine that, as on a Mac, shares one folder
# at the same path. The images come from the engine of tests/support/engine.sh, so run it there.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/engine-api.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/support/private-engine.sh"
. "$root/tests/engines/trees.sh"

[[ $# != 0 && ${SANDBOX_CA_FILE:-} ]] ||
    die "usage: tests/support/engine.sh run tests/engines/vm.sh CMD..."
wants_private_engine || die "the virtual machine needs root on Linux, for its network namespace"
[ "$(uname -m)" = x86_64 ] || die "the virtual machine needs an x86-64 host"

namespace=${SANDBOX_TEST_CACHE##*/}-vm
runtime=/run/$namespace
engine_socket=$runtime/own/engine.sock
home=$SANDBOX_TEST_CACHE/vm
guest=$SANDBOX_TEST_CACHE/trees/vm-guest
data=$guest/var/lib/docker
shared=/tmp/$namespace
. "$root/tests/engines/daemons.sh"
. "$root/tests/engines/vm-disk.sh"

MEMORY=1536M
BOOT_TIMEOUT=600

# run_tool NAME CMD...: in the background, in the namespace, which has no route out.
run_tool() {
    spawn "$1" nsenter --net="$runtime/net" "${IN_TREE[@]}" "$SANDBOX_TEST_CACHE/trees/vm-host" "${@:2}"
}

share_folder() {
    rm -rf --one-file-system "$shared" "$runtime"/virtiofs.sock*
    mkdir "$shared"
    run_tool virtiofsd /usr/libexec/virtiofsd --socket-path "$runtime/virtiofs.sock" \
        --shared-dir "$shared" --sandbox chroot
    wait_until 10 test -S "$runtime/virtiofs.sock" ||
        die "virtiofsd did not start: $(tail "$runtime/virtiofsd.log")"
}

# Software emulation needs nothing of the host. What the guest writes to its disk is thrown away.
boot() {
    run_tool qemu qemu-system-x86_64 -nodefaults -display none -no-reboot \
        -machine q35,memory-backend=memory -accel tcg -smp 1 -m $MEMORY \
        -object memory-backend-memfd,id=memory,size=$MEMORY,share=on \
        -kernel "$guest/vmlinuz" -initrd "$guest/initrd.img" \
        -append 'root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off' \
        -serial "file:$runtime/console.log" \
        -drive "file=$disk,format=raw,if=virtio,snapshot=on" \
        -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:22-:22 \
        -device virtio-rng-pci \
        -chardev "socket,id=shared,path=$runtime/virtiofs.sock" \
        -device vhost-user-fs-pci,chardev=shared,tag=shared
}

configure_ssh() {
    echo "127.0.0.1 $(cat "$guest/etc/ssh/ssh_host_ed25519_key.pub")" >"$runtime/known_hosts"
    cat >"$runtime/ssh_config" <<END
Host guest
    HostName 127.0.0.1
    User root
    IdentityFile $home/key
    IdentityAgent none
    UserKnownHostsFile $runtime/known_hosts
    BatchMode yes
    ConnectTimeout 20
    ControlPath $runtime/ssh.sock
    StreamLocalBindMask 0117
    StreamLocalBindUnlink yes
END
}

SSH=(nsenter --net="$runtime/net" ssh -F "$runtime/ssh_config")

guest_is_up() {
    "${SSH[@]}" -n guest systemctl is-active --quiet docker 2>"$runtime/ssh.log" && return
    is_running qemu || die "qemu ended: $(tail "$runtime/qemu.log" "$runtime/console.log")"
    sleep 2
    return 1
}

start_vm() {
    share_folder
    boot
    configure_ssh
    wait_until $BOOT_TIMEOUT guest_is_up ||
        die "the guest did not start: $(tail "$runtime/ssh.log" "$runtime/console.log")"
    spawn ssh "${SSH[@]}" -M -N -L "$engine_socket:/run/docker.sock" guest
    wait_until 90 engine_answers || die "the engine does not answer: $(tail "$runtime/ssh.log")"
}

stop_vm() {
    end_process ssh
    end_process qemu
    end_process virtiofsd
    stop_engine
    rm -rf --one-file-system "$shared" "$runtime/ssh.sock"
}

mkdir -p "$home/cache" "$runtime/own"
exec 9>"$home/lock"
flock 9
trap stop_vm EXIT
stop_vm
make_namespace
provide_tree vm-host trixie qemu-system-x86 virtiofsd mount
provide_disk
started=$SECONDS
start_vm
note "vm: up in $((SECONDS - started)) s: $(engine_call /info |
    jq -r '"Docker \(.ServerVersion) on Linux \(.KernelVersion), cgroup v\(.CgroupVersion)"')"

# A cache of its own, or a run here would claim the clean-up of the other engine's killed runs.
cp "$SANDBOX_TEST_CACHE"/ca.{crt,key} "$home/cache"
SANDBOX_TEST_CACHE=$home/cache SANDBOX_TEST_FOLDER=$shared SANDBOX_TEST_COPIED_IMAGE=$COPIED_IMAGE \
    SANDBOX_TEST_SSH_CONFIG=$runtime/ssh_config DOCKER_HOST=unix://$engine_socket \
    nsenter --net="$runtime/net" "$@" 9>&-
