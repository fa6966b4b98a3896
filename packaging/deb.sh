#!/bin/sh
# deb.sh VERSION FOLDER LIBRARY...: packs what is installed in FOLDER/debian/sandbox, beside FOLDER.
# The libraries are the linker's flags for those that the program loads on demand.
set -eu
umask 022
version=$1 work=$2
shift 2
root=$work/debian/sandbox

if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "make deb needs dpkg-shlibdeps: install dpkg-dev" >&2
    exit 1
fi

# dpkg-shlibdeps sees only what is linked, so it is also shown a program that links each function
# that ours looks up. The sources also name some for other versions of a library.
strings "$root/usr/bin/sandbox" >"$work/strings"
functions=$(grep -rhoE 'X\((curl|git|archive|nghttp2|fy|wslay)_[a-z0-9_]+\)' src lib |
    sed 's/X(\(.*\))/\1/' | sort -u | grep -Fxf "$work/strings")
# shellcheck disable=SC2086 # lists of words
{
    printf 'void %s(void);\n' $functions
    echo 'int main(void) {'
    printf '%s();\n' $functions
    echo '}'
} | ${CC:-cc} -x c -o "$work/loaded" - -Wl,--no-as-needed "$@"
echo 'Source: sandbox' >"$work/debian/control"
mkdir "$root/DEBIAN"
depends=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 debian/sandbox/usr/bin/sandbox loaded)

strip --remove-section=.comment "$root/usr/bin/sandbox"
gzip -9n "$root/usr/share/man/man1/sandbox.1"
cp "$root/usr/share/doc/sandbox/LICENSE" "$root/usr/share/doc/sandbox/copyright"
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)

architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<EOF
Package: sandbox
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}, ca-certificates
Recommends: gh
Suggests: docker.io | docker-ce | podman
Conflicts: policycoreutils-sandbox
Section: devel
Priority: optional
Description: dev container in which your work GitHub identity cannot appear
 For people with a work and a personal GitHub account, and for their coding
 agents. It opens a shell in a Docker container as the verified personal
 account, and proves each of its walls on request.
EOF
package=${work%/*}/sandbox_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
