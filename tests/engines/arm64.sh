#!/usr/bin/env bash
# Builds every program for arm64, and runs the unit tests there under emulation.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/packages.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/support/needs.sh"
. "$root/tests/engines/trees.sh"

is_root || die "this needs root on Linux, to enter other Debian releases"
mapfile -t libraries < <(awk '$2 ~ /-dev$/ { print $2 ":arm64" }' <<<"$BUILD_NEEDS$UNIT_NEEDS")
provide_tree arm64 trixie gcc-aarch64-linux-gnu qemu-user make mount mawk pkgconf:arm64 \
    {libssl,libevent,libllhttp,zlib1g}-dev:arm64 "${libraries[@]}"
# ASan does not work under the emulator.
"${IN_TREE[@]}" "$tree" make -sk -C "$root" -j"$(cores)" BUILD=build/arm64 WERROR=-Werror \
    CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar PKG_CONFIG=aarch64-linux-gnu-pkg-config \
    SANITIZERS='-O1 -fsanitize=undefined -fno-sanitize-recover=all -static-libubsan' \
    EMULATOR=qemu-aarch64 all entrypoint gate unit
