#!/usr/bin/env bash
# Installs what a stage needs, and runs it. See docs/dev/development.md.
set -euo pipefail

cd "$(dirname "$0")/.."
. bin/lib/common.sh
. bin/lib/packages.sh
. bin/lib/base-image.sh
. tests/support/cache.sh
. tests/support/needs.sh
. tests/support/private-engine.sh

# The distribution's Python packages belong to its own interpreter, not to the first on the path.
python=${PYTHON:-/usr/bin/python3}
DEVCONTAINER_CLI=@devcontainers/cli@0.91
AGENT_CLIS=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
    @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0
    pnpm@11.29.1 pnpm-old@npm:pnpm@10.34.10 yarn@1.22.22)

provide() {
    local missing
    missing=$(missing_packages "$(printf '%s\n' "$@")")
    [ -n "$missing" ] || return 0
    # The variables keep a newly installed Docker from starting its service on this machine.
    # shellcheck disable=SC2086 # a list of words
    SYSTEMD_OFFLINE=1 RUNLEVEL=1 install_packages $missing
}

needs_of() {
    case $1 in
    static) echo "$STATIC_NEEDS$GATE_NEEDS" ;;
    unit) echo "$UNIT_NEEDS$GATE_NEEDS" ;;
    functional | sanitized | upgrade | differential) echo "$FUNCTIONAL_NEEDS$GATE_NEEDS" && needs_of build ;;
    bench) echo "$BENCH_NEEDS$GATE_NEEDS" && needs_of build ;;
    agents) echo "program:npm npm nodejs-npm node" && needs_of functional ;;
    editors) echo "$EDITORS_NEEDS" && needs_of functional ;;
    packages) echo "program:ruby ruby ruby -" && needs_of functional ;;
    soak | cluster | vm) echo "$PRIVATE_ENGINE_NEEDS" && needs_of functional ;;
    engines) echo "$PRIVATE_ENGINE_NEEDS" && needs_of functional ;;
    compilers | arm64) echo "$BOOTSTRAP_NEEDS" ;;
    build)
        echo "$ENGINE_NEEDS"
        if wants_private_engine; then echo "$PRIVATE_ENGINE_NEEDS"; fi
        if have apt-get; then echo "$BOOTSTRAP_NEEDS"; fi
        ;;
    esac
}

# each_file PATTERN: the project's files of such a name, each ended by a NUL.
each_file() {
    find .ci bin entrypoint gate image lib packaging src tests docs -type f -name "$1" \
        ! -path '*/corpus/*' -print0
}

each_shell_script() {
    local file
    each_file '*' | while IFS= read -r -d '' file; do
        if [[ $file == *.sh || $file == *bashrc ]] ||
            head -n 1 "$file" | grep -aqE '^#!.*[/ ](ba)?sh\b|^# shellcheck shell='; then
            printf '%s\0' "$file"
        fi
    done
}

run_clang_tidy() {
    local flag flags=()
    while IFS= read -r flag; do
        flags+=("$flag")
    done < <(make -s print-flags)
    # Without carets, clang does not count aloud the warnings that it left out of system headers.
    # A tenth of the analyzer's usual budget for each function keeps the stage to a few minutes.
    flags+=(-Xclang -analyzer-config -Xclang max-nodes=22500)
    each_file '*.c' | xargs -0 -P "$(cores)" -I {} \
        clang-tidy --quiet {} -- "${flags[@]}" -fno-caret-diagnostics
}

check_workflows() {
    local prefix=$SANDBOX_TEST_CACHE/conda/actionlint
    local PATH=$PATH:$prefix/bin
    # Debian has no actionlint.
    if ! have actionlint && have micromamba; then
        micromamba create -q -y -p "$prefix" -c conda-forge actionlint >&2 || return
    fi
    if have actionlint; then
        actionlint .github/workflows/*.yml
    else
        note "there is neither actionlint nor micromamba, so .github/workflows was not checked"
    fi
}

# Every check runs, so that one pass shows all that is wrong.
stage_static() {
    local failed=
    each_file '*.[ch]' | xargs -0 clang-format --dry-run --Werror || failed+=' clang-format'
    each_shell_script | xargs -0 shellcheck || failed+=' shellcheck'
    tests/static/layers.sh || failed+=' layers'
    tests/engines/portable-calls.sh lib src || failed+=' portable-calls'
    "$python" tests/static/limits.py || failed+=' limits'
    check_workflows || failed+=' actionlint'
    "$python" -m flake8 || failed+=' flake8'
    make -s -j"$(cores)" BUILD=build/strict WERROR=-Werror CFLAGS='-O2 -g -grecord-gcc-switches' \
        all entrypoint gate || failed+=' compiler'
    tests/static/hardening.sh build/strict/sandbox{,-entrypoint,-block,-gate} || failed+=' hardening'
    { make -s -j"$(cores)" && build/sandbox devcontainer --check; } || failed+=' devcontainer.json'
    "$python" tests/static/docs.py build/sandbox || failed+=' docs'
    run_clang_tidy || failed+=' clang-tidy'
    [ -z "$failed" ] || die "failed:$failed"
}

stage_unit() {
    make -s -j"$(cores)" unit
}

beside_engine() {
    make -s -j"$(cores)"
    tests/support/engine.sh run "$python" "$@"
}

stage_build() {
    if [ -z "${build_pid:-}" ]; then
        beside_engine -m support.image
        return
    fi
    local status=0
    wait "$build_pid" || status=$?
    cat build/images.log
    return $status
}

# The images' build mostly waits for downloads, so the stages before it run meanwhile.
begin_build() {
    make -s -j"$(cores)"
    stage_build >build/images.log 2>&1 </dev/null &
    build_pid=$!
    trap wait EXIT
}

# Tests mostly wait for the engine, so there are more workers than cores.
stage_functional() {
    # pytest loads the fixtures' options only from a folder that its arguments name.
    [[ " $*" == *" tests/"* ]] || set -- tests/functional "$@"
    beside_engine -m pytest --numprocesses $(($(cores) * 2)) "$@"
}

# The same tests, with the host tool's ASan build for all that run once and for half of the rest.
# As a part of `all`, it is the short form.
stage_sanitized() {
    make -s -j"$(cores)" -f Makefile -f tests/functional/rules.mk build/sandbox-asan
    [[ $stages = sanitized || $# != 0 ]] || set -- --short
    stage_functional -p support.sanitizers "$@"
}

stage_upgrade() {
    [[ " $*" == *" tests/"* ]] || set -- tests/upgrade "$@"
    stage_functional "$@"
}

# Reftable and some forms of the index are newer than Debian 12's git.
stage_differential() {
    local prefix=$SANDBOX_TEST_CACHE/conda/git git=git
    if [ ! -x "$prefix/bin/git" ] && have micromamba; then
        micromamba create -q -y -p "$prefix" -c conda-forge git >&2
    fi
    if [ -x "$prefix/bin/git" ]; then git=$prefix/bin/git; fi
    beside_engine -m differential --git "$(command -v "$git")" "$@"
}

# The names of set-ups come first among the arguments. Each one runs, whatever the others did.
stage_engines() {
    local name names=() failed=
    while [[ ${1:--} != -* && $1 != tests/* ]]; do
        names+=("$1")
        shift
    done
    [ ${#names[@]} != 0 ] || mapfile -t names < <(awk '/^[a-z]/ { print $1 }' tests/engines/setups)
    [[ " $*" == *" tests/"* ]] || set -- tests/functional "$@"
    for name in "${names[@]}"; do
        note "-- $name"
        tests/engines/beside.sh "$name" "$python" -m pytest --numprocesses $(($(cores) * 2)) "$@" ||
            failed+=" $name"
    done
    [ -z "$failed" ] || die "failed on:$failed"
}

stage_vm() {
    [[ " $*" == *" tests/"* ]] || set -- tests/vm "$@"
    make -s -j"$(cores)"
    PYTHON=$python tests/support/engine.sh run tests/engines/vm.sh "$python" -m pytest \
        --transport engine "$@"
}

stage_compilers() {
    tests/engines/compilers.sh
}

stage_arm64() {
    tests/engines/arm64.sh
}

# Prints the program's path.
provide_devcontainer_cli() {
    local prefix=$SANDBOX_TEST_CACHE/npm/${DEVCONTAINER_CLI##*@}
    [ -x "$prefix/node_modules/.bin/devcontainer" ] ||
        npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund "$DEVCONTAINER_CLI" >&2 ||
        return
    echo "$prefix/node_modules/.bin/devcontainer"
}

stage_bench() {
    local cli
    cli=$(provide_devcontainer_cli)
    PATH=${cli%/*}:$PATH
    # A cluster would take its share of the machine from the other rows.
    if [ "$*" != cluster ]; then beside_engine tests/bench/bench.py "$@"; fi
    if [[ $# = 0 || $* = cluster ]] && can_have_cluster; then
        beside_cluster 2 "$python" tests/bench/bench.py cluster
    fi
}

can_have_cluster() {
    wants_private_engine && have micromamba && [ -d /sys/fs/cgroup/pids ]
}

# beside_cluster NODES CMD...
beside_cluster() {
    make -s -j"$(cores)"
    tests/support/engine.sh run tests/support/cluster.sh run "$@"
}

# As a part of `all`, it is the short form.
stage_cluster() {
    if [ "$stages" != cluster ]; then
        beside_cluster 1 "$python" -m pytest tests/cluster --numprocesses 3 -m short
    elif [ $# != 0 ]; then
        beside_cluster 2 "$python" -m pytest "$@"
    else
        # shellcheck disable=SC2016 # for the inner shell
        beside_cluster 2 sh -ec '"$0" -m pytest tests/cluster -n 3 -m "not alone"
            "$0" -m pytest tests/functional -n 4 -p support.in_cluster --transport engine
            "$0" -m pytest tests/cluster -m alone' "$python"
    fi
}

stage_editors() {
    SANDBOX_TEST_DEVCONTAINER=$(provide_devcontainer_cli)
    export SANDBOX_TEST_DEVCONTAINER
    [[ " $*" == *" tests/"* ]] || set -- tests/editors "$@"
    stage_functional "$@"
}

# As a part of `all`, it is the short form.
stage_soak() {
    [ "$stages" = soak ] || set -- --short
    beside_engine -m soak "$@"
}

stage_packages() {
    beside_engine -m pytest tests/packages "$@"
}

# The CLIs are for Linux whatever this machine is: they run only in containers with no route out.
stage_agents() {
    export SANDBOX_TEST_CLIS=$SANDBOX_TEST_CACHE/npm/agents
    npm install --prefix "$SANDBOX_TEST_CLIS" --os linux --libc glibc --prefer-offline \
        --ignore-scripts --no-audit --no-fund "${AGENT_CLIS[@]}" >&2
    beside_engine -m pytest tests/agents "$@"
}

case ${1:-all} in
all)
    stages='static unit build sanitized'
    if [ $# -le 1 ]; then stages+=' upgrade differential'; fi
    # These need a network namespace, which only root can count on.
    if [ $# -le 1 ] && wants_private_engine; then stages+=' editors soak'; fi
    if [ $# -le 1 ] && can_have_cluster; then stages+=' cluster'; fi
    ;;
static | unit | build | functional | sanitized | upgrade | differential) stages=$1 ;;
editors | packages | agents | bench | soak | cluster | engines | vm | compilers | arm64) stages=$1 ;;
*)
    note "usage: tests/run.sh [static|unit|build|functional|sanitized|all] [ARGUMENT FOR PYTEST]...
       tests/run.sh upgrade|editors|packages|agents|cluster|vm|bench [ARGUMENT FOR PYTEST]...
       tests/run.sh engines [NAME]... [ARGUMENT FOR PYTEST]...
       tests/run.sh soak [--seed N] [--faults N] [KIND[:INDEX]]...
       tests/run.sh differential [--first N] [--cases N] [--reduce] [SEED]...
       tests/run.sh compilers|arm64"
    exit 2
    ;;
esac
[ $# = 0 ] || shift

provide "$BUILD_NEEDS" "$(for stage in $stages; do needs_of "$stage"; done)"
[[ $stages != *" build "* ]] || begin_build
for stage in $stages; do
    note "== $stage"
    started=$SECONDS
    "stage_$stage" "$@"
    note "== $stage passed in $((SECONDS - started)) s"
done
