#include "policy/block/flags.h"

#include "base/strs.h"
#include "policy/block/block.h"

#include <fnmatch.h>
#include <string.h>

#define HELP "-h --help --version "

static const struct {
    const char *program;
    enum flag_value usual;
    const char *exceptions;
} programs[] = {
    {"git", FLAG_ALONE,
     "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix "
     "--shallow-file"},
    {"terraform", FLAG_ALONE, "-chdir"},
    {"gh", FLAG_TAKES_NEXT, HELP},
    {"aws", FLAG_TAKES_NEXT, HELP "--debug --no-* --cli-auto-prompt --v2-debug"},
    {"az", FLAG_TAKES_NEXT, HELP "--debug --verbose --only-show-errors"},
    {"gcloud", FLAG_TAKES_NEXT, HELP "-q -v --quiet --log-http --user-output-enabled --no-*"},
    {"kubectl", FLAG_TAKES_NEXT,
     HELP "-A --all-namespaces --insecure-skip-tls-verify --match-server-version "
          "--warnings-as-errors --disable-compression"},
};

bool flag_matches_globs(const char *word, const char *globs)
{
    OWNED_STRS struct strs each = {0};
    strs_split(&each, globs, " ");
    for (size_t i = 0; i < each.count; i++)
        if (fnmatch(each.items[i], word, 0) == 0)
            return true;
    return false;
}

bool flag_is_flag(const char *arg)
{
    return arg[0] == '-' && arg[1];
}

enum flag_value flag_value_of(const char *program, const char *flag)
{
    if (strchr(flag, '=') || str_eq(flag, "--"))
        return FLAG_ALONE;
    for (size_t i = 0; i < COUNT(programs); i++) {
        if (!str_eq(program, programs[i].program))
            continue;
        bool is_exception = flag_matches_globs(flag, programs[i].exceptions);
        if (programs[i].usual == FLAG_ALONE)
            return is_exception ? FLAG_TAKES_NEXT : FLAG_ALONE;
        bool has_value = flag[1] != '-' && flag[2]; /* -nprod */
        return is_exception || has_value ? FLAG_ALONE : FLAG_TAKES_NEXT;
    }
    return FLAG_UNKNOWN;
}

static bool sudo_runs_nothing(const char *flag)
{
    if (flag[1] == '-')
        return flag_matches_globs(flag,
                                  "--edit --list --validate --remove-timestamp --help --version");
    return strcspn(flag, "elvKV") < strcspn(flag, "CDRTUghprtu");
}

static bool sudo_takes_next(const char *flag)
{
    if (flag[1] == '-')
        return flag_matches_globs(flag,
                                  "--close-from --chdir --chroot --command-timeout --other-user "
                                  "--group --host --prompt --role --type --user");
    return strcspn(flag, "CDRTUghprtu") + 1 == strlen(flag);
}

char *const *block_sudo_command(char *const *args)
{
    for (; *args && !str_eq(*args, "--"); args++) {
        if (!flag_is_flag(*args) && (**args == '/' || !strchr(*args, '=')))
            return args;
        if (flag_is_flag(*args) && sudo_runs_nothing(*args))
            return NULL;
        if (flag_is_flag(*args) && sudo_takes_next(*args) && args[1])
            args++;
    }
    return *args && args[1] ? args + 1 : NULL;
}
