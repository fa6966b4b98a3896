#include "cli/complete.h"

#include "cli/output.h"

/* bash cuts words at = and :, so they are taken from the line itself. This works in bash 3.2. */
static const char bash_script[] =
    "# bash completion for sandbox\n"
    "_sandbox() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} program=${1/#\\~\\//$HOME/} words offer\n"
    "    # shellcheck disable=SC2162 # a backslash keeps a word whole\n"
    "    read -a words <<<\"$line\"\n"
    "    [[ $line != *[!\\\\][[:space:]] ]] || words+=('')\n"
    "    COMPREPLY=()\n"
    "    while IFS=$'\\t' read -r offer _; do\n"
    "        if [[ $offer == " COMPLETE_FILES " ]]; then\n"
    "            compopt -o default 2>/dev/null && return\n"
    "            while IFS= read -r offer; do COMPREPLY+=(\"$offer\"); done < <(compgen -f -- "
    "\"$2\")\n"
    "        else\n"
    "            COMPREPLY+=(\"$offer\")\n"
    "        fi\n"
    "    done < <(\"$program\" --complete \"${words[@]:1}\" 2>/dev/null)\n"
    "}\n"
    "complete -F _sandbox sandbox\n";

static const char zsh_script[] =
    "#compdef sandbox\n"
    "_sandbox() {\n"
    "    local -a offers\n"
    "    local program=${${(Q)words[1]}/#\\~\\//$HOME/}\n"
    "    offers=(${(f)\"$($program --complete \"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\" "
    "2>/dev/null)\"})\n"
    "    if [[ $offers[1] == " COMPLETE_FILES " ]]; then\n"
    "        _files\n"
    "    else\n"
    "        offers=(${${offers%$'\\t'}/$'\\t'/:})\n"
    "        _describe sandbox offers\n"
    "    fi\n"
    "}\n"
    "if [[ $funcstack[1] == _sandbox ]]; then _sandbox \"$@\"; else compdef _sandbox sandbox; fi\n";

static const char fish_script[] =
    "# fish completion for sandbox\n"
    "function __sandbox_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l typed (commandline -ct)\n"
    "    set -l program (string replace -r '^~/' $HOME/ -- $words[1])\n"
    "    set -e words[1]\n"
    "    set -l offers ($program --complete $words \"$typed\" 2>/dev/null)\n"
    "    if test \"$offers[1]\" = " COMPLETE_FILES "\n"
    "        __fish_complete_path \"$typed\"\n"
    "    else\n"
    "        string join \\n -- $offers\n"
    "    end\n"
    "end\n"
    "complete -c sandbox -f -a '(__sandbox_complete)'\n";

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)status;
    static const char *const shells[] = {"bash", "zsh", "fish"};
    static const char *const scripts[] = {bash_script, zsh_script, fish_script};
    const char *shell = args->operands.items[0];
    for (size_t i = 0; i < COUNT(shells); i++) {
        if (str_eq(shell, shells[i])) {
            print_text(scripts[i]);
            return true;
        }
    }
    err_usage(err, "there is no completion for \"%.80s\"", shell);
    return err_hint(err, "Choose bash, zsh or fish.");
}

const struct command cmd_completion = {
    .name = "completion",
    .operands = "bash|zsh|fish",
    .summary = "Print the script that makes a shell complete commands and options",
    .details = "`make install` and the packages install all three. To load one by hand:\n"
               "  bash   eval \"$(sandbox completion bash)\"\n"
               "  zsh    eval \"$(sandbox completion zsh)\", after compinit\n"
               "  fish   sandbox completion fish | source\n",
    .least = 1,
    .most = 1,
    .run = run,
};
