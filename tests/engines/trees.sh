# shellcheck shell=bash
# Debian releases in folders of the test cache, whose programs run on this machine's files.

# Ubuntu's images have a user with these ids, and so have most Linux desktops.
USER_ID=1000

# provide_tree NAME SUITE PACKAGE...: sets $tree. It is made again when its packages change.
provide_tree() {
    local sources architectures
    tree=$SANDBOX_TEST_CACHE/trees/$1
    shift
    [ "$(cat "$tree/packages" 2>/dev/null)" != "$*" ] || return 0
    note "Bootstrapping $tree"
    mapfile -t sources < <(debian_sources "$1")
    architectures=$(dpkg --print-architecture)
    [[ $* != *:arm64* || $architectures = arm64 ]] || architectures+=,arm64
    rm -rf --one-file-system "$tree"
    mkdir -p "${tree%/*}"
    # shellcheck disable=SC2016 # mmdebstrap gives a hook the new root as $1
    mmdebstrap --variant=essential --include="passwd ${*:2}" --architectures="$architectures" \
        --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook='chroot "$1" useradd --uid '$USER_ID' tester' \
        "$1" "$tree" "${sources[@]}" >"$tree.log" 2>&1 </dev/null ||
        die "mmdebstrap failed: $(tail "$tree.log")"
    echo "$*" >"$tree/packages"
}

# A prefix for a command, before which goes $tree. Only /usr and /etc are replaced, so that an
# engine finds the same mount sources as the tests. Each step is an exec: the pid stays.
# shellcheck disable=SC2016,SC2034 # for the inner shell; for the scripts that source this
IN_TREE=(unshare --mount --propagation slave sh -ec '
    cp /etc/resolv.conf /etc/hosts "$0/etc"
    mount --bind "$0/etc" /etc
    mount --bind "$0/usr" /usr
    mount --make-rshared /
    exec env -i PATH=/usr/sbin:/usr/bin "$@"')

# shellcheck disable=SC2034 # likewise
AS_USER=(setpriv --reuid "$USER_ID" --regid "$USER_ID" --clear-groups --inh-caps=-all)
