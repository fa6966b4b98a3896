#!/usr/bin/env bash
# Builds every program with gcc and clang on Debian 12 and 13, then the host tool for older
# libraries and for macOS. A warning is a failure.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/packages.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/support/needs.sh"
. "$root/tests/engines/trees.sh"

is_root || die "this needs root on Linux, to enter other Debian releases"
mapfile -t packages < <(awk 'NF { print $2 }' <<<"$BUILD_NEEDS" | sort -u)
failed=
for suite in bookworm trixie; do
    llhttp=libllhttp-dev
    [ $suite != bookworm ] || llhttp=node-llhttp
    provide_tree "compilers-$suite" "$suite" clang binutils mount mawk libssl-dev libevent-dev \
        "$llhttp" "${packages[@]}"
    for compiler in gcc clang; do
        note "$suite: $("${IN_TREE[@]}" "$tree" $compiler --version | sed -n 1p)"
        "${IN_TREE[@]}" "$tree" make -sk -C "$root" -j"$(cores)" BUILD="build/$suite-$compiler" \
            CC=$compiler WERROR=-Werror all entrypoint gate || failed+=" $suite-$compiler"
    done
done
"$root/tests/engines/old-libraries.sh" || failed+=' old-libraries'
"$root/tests/engines/macos-headers.sh" || failed+=' macOS'
[ -z "$failed" ] || die "failed:$failed"
