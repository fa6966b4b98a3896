#!/bin/sh
# Usage: run.sh SECONDS FUZZER...   (`make fuzz` builds the fuzzers and calls this)
# What a fuzzer learns stays beside it for the next run, and a few inputs join tests/fuzz/corpus.
set -eu

CORPUS_MAX=12
INPUT_MAX=4096
seconds=$1
shift

merge() {
    best=$fuzzer.best
    rm -rf "$best"
    cp -R "$seeds" "$best"
    "$fuzzer" -set_cover_merge=1 -use_counters=0 -max_len=1024 "$best" "$grown" >>"$log" 2>&1
    # The longest of those that reach new code tend to reach the most.
    # shellcheck disable=SC2012 # the names are hexadecimal, or ours
    ls -S "$best" | while read -r input; do
        if [ "$(find "$seeds" -type f | wc -l)" -lt "$CORPUS_MAX" ]; then
            cp "$best/$input" "$seeds/"
        fi
    done
}

status=0
for fuzzer; do
    name=${fuzzer##*/fuzz_}
    seeds=tests/fuzz/corpus/$name grown=$fuzzer.corpus log=$fuzzer.log
    mkdir -p "$grown"
    if "$fuzzer" -max_total_time="$seconds" -max_len="$INPUT_MAX" -timeout=10 \
        -entropic_scale_per_exec_time=1 -artifact_prefix="$fuzzer." "$grown" "$seeds" >"$log" 2>&1; then
        echo "$name: $(grep -E '^#[0-9]+.DONE' "$log")"
        merge
    else
        tail -n 40 "$log"
        echo "$name: FAILED; once it is fixed, add that input to $seeds"
        status=1
    fi
done
exit "$status"
