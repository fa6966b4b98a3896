# shellcheck shell=sh
# /etc/profile resets PATH, so a login shell gets the image's own folders back here.
PATH="$HOME/bin:$HOME/.local/bin:$HOME/.cache/toolchains/npm/bin:$HOME/.cache/toolchains/cargo/bin:$PATH"
# The shims of blocked commands come before all.
PATH="${SANDBOX_BLOCK_PATH:+$SANDBOX_BLOCK_PATH:}$PATH"
