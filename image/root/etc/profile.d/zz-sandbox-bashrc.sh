# shellcheck shell=sh
# A login bash reads ~/.bashrc only if the user's profile says so, and a new home has none.
if [ -n "${BASH-}" ] && [ -n "${PS1-}" ] && [ -f ~/.bashrc ]; then
    for __sandbox_profile in ~/.bash_profile ~/.bash_login ~/.profile /dev/null; do
        [ ! -r "$__sandbox_profile" ] || break
    done
    if ! grep -q '^[^#]*\(\.bashrc\|/\.profile\)' "$__sandbox_profile" ||
        ! grep -qs '^[^#]*\.bashrc' "$__sandbox_profile" ~/.profile; then
        # shellcheck source=/dev/null
        . ~/.bashrc
    fi
    unset __sandbox_profile
fi
