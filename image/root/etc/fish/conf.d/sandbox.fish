# What /etc/sandbox/bashrc and autosave.bash do, for fish.
status is-interactive; or exit

set -g __sandbox_label "$SANDBOX_LOGIN@sandbox"
test -r /run/sandbox/prompt; and read -g __sandbox_label </run/sandbox/prompt
set -g __sandbox_history /run/sandbox/save/shells/(date +%s).fish-$fish_pid.history
# The home is a folder of the host's, where no unfiltered history may land.
set -g fish_history ''

function fish_command_not_found
    /usr/local/bin/sandbox-block --not-found $argv
end

function __sandbox_add_history --on-event fish_preexec
    string match -q ' *' -- $argv[1]; and return
    test -w /run/sandbox/save/shells; and printf '#%s\n%s\n' (date +%s) $argv[1] >>$__sandbox_history
end

function __sandbox_variables --on-event fish_postexec
    test -w /run/sandbox/save/shells; or return
    set -l exported (set --names --export | string match -rv '^(_|PWD|OLDPWD|SHLVL|DIRENV_.*)$')
    for name in $exported $__sandbox_exported
        set -l seen __sandbox_seen_$name
        set -l old -
        set -l now -
        set -q $seen; and set old $$seen
        contains $name $exported; and set now "=$$name"
        test "$old" = "$now"; and continue
        set -g $seen $now
        set -q __sandbox_exported; and string join0 -- $name $old $now >>/run/sandbox/save/shells/variables
    end
    set -g __sandbox_exported $exported
end

function __sandbox_show_refusals --on-event fish_prompt
    test "$SANDBOX_NETWORK" = allowlist; or return
    set -g __sandbox_refusals (/usr/local/bin/sandbox-block --refusals "$__sandbox_refusals")
end

# At the first prompt, when the user's own files have been read.
function __sandbox_begin --on-event fish_prompt
    functions -e __sandbox_begin
    __sandbox_variables
    set -g fish_history ''
    if test -f ~/.sandbox_history
        for line in (string match -v '#1' <~/.sandbox_history)
            builtin history append -- $line 2>/dev/null
        end
    end
    functions -c fish_prompt __sandbox_own_prompt
    function fish_prompt
        set -l lines (__sandbox_own_prompt | string collect --no-trim-newlines)
        printf '(%s) %s' $__sandbox_label $lines
    end
end
