# shellcheck shell=bash
# The virtual machine's disk: Debian 13 in $guest, with Docker and the current images.

: "${guest:?}" "${home:?}" "${shared:?}"

disk=$home/disk.img
COPIED_IMAGE=copied/sandbox:v1

configure_guest() {
    [ -f "$home/key" ] || ssh-keygen -q -t ed25519 -N '' -f "$home/key"
    install -D -m 600 "$home/key.pub" "$guest/root/.ssh/authorized_keys"
    echo guest >"$guest/etc/hostname"
    echo '127.0.0.1 localhost guest' >"$guest/etc/hosts"
    : >"$guest/etc/resolv.conf"
    echo "shared $shared virtiofs" >"$guest/etc/fstab"
    printf '[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' \
        >"$guest/etc/systemd/network/qemu.network"
    chroot "$guest" systemctl --quiet enable systemd-networkd
    # Nothing may cover or empty /tmp, where the shared folder is, nor take the one CPU meanwhile.
    chroot "$guest" systemctl --quiet mask systemd-networkd-wait-online tmp.mount timers.target
    ln -sf /dev/null "$guest/etc/tmpfiles.d/tmp.conf"
}

# Under emulation, unpacking the images would take many minutes. So the guest's dockerd does it on
# this machine's kernel. Sets $images to their ids.
load_images() {
    start_docker
    images=$("${PYTHON:-/usr/bin/python3}" -m support.copy_images "unix://${engine_socket:?}" \
        $COPIED_IMAGE)
    end_process engine
}

provide_disk() {
    local images inputs
    provide_tree vm-guest trixie systemd-sysv udev dbus linux-image-cloud-amd64 zstd apparmor \
        docker.io iptables openssh-server procps mount
    load_images
    configure_guest
    inputs=$(echo "$images $shared" |
        cat - "${BASH_SOURCE[0]}" "$home/key.pub" "$guest"/etc/ssh/*.pub | sha256sum)
    [[ ! -f $disk || $(cat "$disk.inputs" 2>/dev/null) != "$inputs" ]] || return 0
    note "Making $disk"
    rm -f "$disk" "$disk.inputs"
    mke2fs -q -t ext4 -d "$guest" "$disk" 8G >&2
    echo "$inputs" >"$disk.inputs"
}
