#!/usr/bin/env bash
# hardening.sh PROGRAM...: reads the protections off ELF programs whose debugging information
# records the compiler's switches.
set -euo pipefail

switches=(-fstack-protector-strong -fPIE)
case $(uname -m) in
x86_64) switches+=(-fstack-clash-protection -fcf-protection) ;;
aarch64) switches+=(-mbranch-protection=standard) ;;
esac

status=0
lacks() {
    echo "$program lacks $*" >&2
    status=1
}

for program; do
    facts=$(LC_ALL=C readelf --wide --file-header --program-headers --dynamic --syms "$program")
    while read -r what pattern; do
        grep -qE "$pattern" <<<"$facts" || lacks "$what"
    done <<'END'
PIE          Type: +DYN
relro        GNU_RELRO
now          \(FLAGS(_1)?\).*NOW
noexecstack  GNU_STACK.* RW +0x
canaries     __stack_chk_fail
FORTIFY      __v?snprintf_chk
END
    # A static program has the C library's symbols too, so ask each of our own objects.
    builds=$(readelf --string-dump=.debug_str "$program" | grep -e -std=c11 || true)
    for switch in "${switches[@]}"; do
        if grep -qve "$switch" <<<"$builds"; then lacks "$switch"; fi
    done
done
exit $status
