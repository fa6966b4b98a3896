#!/usr/bin/env bash
# Compiles the host tool and its unit tests against the C headers of macOS, which zig carries.
# Nothing is linked or run.
set -euo pipefail

cd "$(dirname "$0")/../.."
. bin/lib/common.sh
. tests/support/cache.sh

zig=$SANDBOX_TEST_CACHE/conda/zig
if [ ! -d "$zig" ] && ! have micromamba; then
    note "micromamba is not installed, so nothing was compiled for macOS"
    exit
fi
[ -d "$zig" ] || micromamba create -q -y -p "$zig" -c conda-forge zig=0.15 >&2

# The libraries' headers are this machine's, without its C library's around them.
mkdir -p build/macos/include
for header in /usr/include/{jansson*.h,sodium*,git2*,archive*.h,zlib.h,zconf.h,nghttp2,wslay} \
    /usr/include/{libfyaml.h,cmocka.h} /usr/include/*/curl; do
    ln -sfn "$header" build/macos/include/
done
system="-nostdlibinc -isystem $zig/lib/zig/libc/include/any-macos-any -isystem build/macos/include"
find lib src -name '*.c' | sed 's|.*|build/macos/obj/&|; s|c$|o|' | xargs make -sk -j"$(cores)" \
    BUILD=build/macos WERROR=-Werror CC="clang -target arm64-apple-macos13 $system" CFLAGS= \
    PKG_CONFIG=true HOST_ONLY=1 SANITIZERS=-Werror unit-objects
