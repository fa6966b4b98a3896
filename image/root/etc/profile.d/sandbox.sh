# shellcheck shell=sh
# /etc/profile resets PATH, so a login shell gets the image's own folders back here.
PATH="$HOME/.cache/toolchains/pnpm/bin:$HOME/.cache/toolchains/pnpm:$HOME/.yarn/bin:$HOME/.cache/toolchains/mise/shims:$PATH"
PATH="$HOME/bin:$HOME/.local/bin:/usr/local/lib/sandbox/shims:$HOME/.cache/toolchains/npm/bin:$HOME/.cache/toolchains/cargo/bin:$PATH"
# The shims of blocked commands come before all.
PATH="${SANDBOX_BLOCK_PATH:+$SANDBOX_BLOCK_PATH:}$PATH"
