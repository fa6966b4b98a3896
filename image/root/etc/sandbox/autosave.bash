# shellcheck shell=bash
# Records an interactive shell's history and exported variables for autosave, on a tmpfs.
# It runs at every prompt, so it uses builtins only. entrypoint/autosave/kind.h has the formats.

[[ -z ${__sandbox_files-} ]] || return 0
__sandbox_folder=/run/sandbox/save/shells
# The home is a folder of the host's, where no unfiltered history may land.
unset HISTFILE
[[ -w $__sandbox_folder ]] || return 0

printf -v __sandbox_files '%s/%(%s)T.%s' "$__sandbox_folder" -1 "${EPOCHREALTIME#*[.,]}-$$"
declare -gA __sandbox_seen=()
__sandbox_prompted=

# Logs each difference from the last look: given a text, only of the variables that it names.
__sandbox_variables() {
    local __name __names __old
    local -A __now=()
    compgen -e >|"$__sandbox_files.scratch"
    mapfile -t __names <"$__sandbox_files.scratch"
    ((${#__names[@]})) || return
    for __name in "${!__sandbox_seen[@]}"; do __now[$__name]=-; done
    for __name in "${__names[@]}"; do __now[$__name]="=${!__name}"; done
    for __name in "${!__now[@]}"; do
        __old=${__sandbox_seen[$__name]:--}
        [[ $__old != "${__now[$__name]}" ]] || continue
        __sandbox_seen[$__name]=${__now[$__name]}
        case $__name in
        _ | PWD | OLDPWD | SHLVL | LINES | COLUMNS) continue ;;
        HISTFILE | HISTFILESIZE | HISTSIZE | __sandbox_* | __status) continue ;;
        DIRENV_*) continue ;; # compressed copies of other variables, which no filter can read
        esac
        [[ ${1-$__name} == *"$__name"* ]] || continue
        printf '%s\0' "$__name" "$__old" "${__now[$__name]}" >>"$__sandbox_folder/variables"
    done
}

__sandbox_history() {
    # An empty HISTFILE or /dev/null is a wish to keep none.
    [[ $HISTFILE && $HISTFILE != /dev/null ]] || return
    HISTFILE=$__sandbox_files.history
    HISTFILESIZE=-1
    # Set, even to nothing, it makes bash write the time stamps that order and delimit commands.
    HISTTIMEFORMAT=${HISTTIMEFORMAT-}
    builtin history -a
}

# Puts our exit trap before whichever the user has set.
__sandbox_trap() {
    local __trap
    trap -p EXIT >|"$__sandbox_files.scratch"
    IFS= read -rd '' __trap <"$__sandbox_files.scratch"
    [[ $__trap != *__sandbox_note* ]] || return
    eval "__trap=($__trap)"
    # shellcheck disable=SC2064 # The user's trap is to be copied now.
    trap -- "{ __sandbox_note exit && :; } 2>/dev/null"$'\n'"${__trap[2]}" EXIT
}

__sandbox_note() {
    local __status=$? -
    set +aeu
    __sandbox_history
    if [[ $__sandbox_prompted ]]; then
        __sandbox_variables
    else
        # What the start-up files export is in the user's dotfiles already. In a shell that ends
        # without having run our prompt hook, only its commands can tell that from the rest.
        local __typed=
        if [[ $1 == exit ]]; then
            IFS= read -rd '' __typed <"$__sandbox_files.history"
            __typed+=${BASH_EXECUTION_STRING-}
        fi
        __sandbox_variables "$__typed"
    fi
    [[ $1 != prompt ]] || __sandbox_prompted=1
    [[ $1 == exit ]] || __sandbox_trap
    return "$__status"
}

HISTFILE=$__sandbox_files.history
# Made here, because bash would make a root shell's unreadable to autosave.
: >>"$HISTFILE"
shopt -s histappend
__sandbox_note start 2>/dev/null
[[ ! -f ~/.sandbox_history ]] || builtin history -r ~/.sandbox_history

# A later PROMPT_COMMAND=... sets only the first element.
PROMPT_COMMAND[0]=${PROMPT_COMMAND[0]-}
PROMPT_COMMAND+=('{ __sandbox_note prompt && :; } 2>/dev/null')
