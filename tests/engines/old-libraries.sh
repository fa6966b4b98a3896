#!/usr/bin/env bash
# Builds the host tool and runs its unit tests with Ubuntu 22.04's compiler and libraries, or older
# ones. Debian 12 has its gcc, libsodium, libarchive, libfyaml and wslay, and Debian 11 the rest.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/packages.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/engines/trees.sh"

NEWEST='libgit2 1.1, libcurl 7.81, jansson 2.13, libsodium 1.0.18, libarchive 3.6, libnghttp2 1.43, libfyaml 0.7'

# binutils asks for a newer jansson than it needs, so apt would refuse that one.
add_old_libraries() {
    debian_sources bullseye | sed -n '/ bullseye main/p' >"$tree/etc/apt/sources.list.d/old.list"
    cp /etc/resolv.conf /etc/hosts "$tree/etc"
    DEBIAN_FRONTEND=noninteractive chroot "$tree" sh -ec '
        apt-get -q update
        apt-get -qy install --no-install-recommends --allow-downgrades \
            libgit2-dev/bullseye libcurl4-openssl-dev/bullseye libnghttp2-dev/bullseye
        cd /tmp
        apt-get -q download libjansson4/bullseye libjansson-dev/bullseye
        dpkg --install libjansson*.deb' >>"$tree.log" 2>&1 </dev/null ||
        die "cannot install Debian 11's libraries: $(tail "$tree.log")"
    touch "$tree/has-old-libraries"
}

is_root || die "this needs root on Linux, to enter other Debian releases"
provide_tree old-libraries bookworm apt gcc-11 libc6-dev make mount mawk pkg-config libcmocka-dev \
    libsodium-dev libarchive-dev libfyaml-dev libwslay-dev
[ -e "$tree/has-old-libraries" ] || add_old_libraries

while read -r library newest; do
    version=$("${IN_TREE[@]}" "$tree" pkg-config --modversion "$library")
    note "$library $version"
    dpkg --compare-versions "$version" lt "$newest.99" || die "that is newer than $newest"
done <<<"${NEWEST//, /$'\n'}"
"${IN_TREE[@]}" "$tree" make -sk -C "$root" -j"$(cores)" BUILD=build/old-libraries CC=gcc-11 \
    WERROR=-Werror HOST_ONLY=1 all unit
