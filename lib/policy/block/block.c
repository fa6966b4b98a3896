#include "policy/block/block.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Telling a command's flags, and their values, from its words. */

enum flag_value {
    FLAG_ALONE,
    FLAG_TAKES_NEXT,
    FLAG_UNKNOWN,
};

#define HELP "-h --help --version "

static const struct {
    const char *program;
    enum flag_value usual;
    const char *exceptions;
} program_flags[] = {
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

static bool flag_is_flag(const char *arg)
{
    return arg[0] == '-' && arg[1];
}

/* For a flag that comes before the subcommand. With program NULL, only its form counts. */
static enum flag_value flag_value_of(const char *program, const char *flag)
{
    if (strchr(flag, '=') || str_eq(flag, "--"))
        return FLAG_ALONE;
    for (size_t i = 0; i < COUNT(program_flags); i++) {
        if (!str_eq(program, program_flags[i].program))
            continue;
        bool is_exception = str_matches_any(program_flags[i].exceptions, flag, 0);
        if (program_flags[i].usual == FLAG_ALONE)
            return is_exception ? FLAG_TAKES_NEXT : FLAG_ALONE;
        bool has_value = flag[1] != '-' && flag[2]; /* -nprod */
        return is_exception || has_value ? FLAG_ALONE : FLAG_TAKES_NEXT;
    }
    return FLAG_UNKNOWN;
}

static bool sudo_runs_nothing(const char *flag)
{
    if (flag[1] == '-')
        return str_matches_any("--edit --list --validate --remove-timestamp --help --version", flag,
                               0);
    return strcspn(flag, "elvKV") < strcspn(flag, "CDRTUghprtu");
}

static bool sudo_takes_next(const char *flag)
{
    if (flag[1] == '-')
        return str_matches_any("--close-from --chdir --chroot --command-timeout --other-user "
                               "--group --host --prompt --role --type --user",
                               flag, 0);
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

/* The rule BLOCK_DEPLOY: verbs that change something outside the sandbox. */

#define END "$" /* stands after the last word */
#define ANY "[!$]*"
#define LATER "?*"
#define GCLOUD_LOCAL "auth config components init info version help topic"

enum {
    WORDS_MAX = 10,
    PROGRAM_NAME_MAX = 100,
};

enum verdict {
    PASS,
    DENY,
    READ_ON
};

/* A command's words are taken in turn, without its flags, and the first row that fits one decides.
 * The clouds have thousands of verbs, so there it is the reading ones that are listed. */
static const struct row {
    const char *program;
    const char *after; /* a glob for the earlier words */
    enum verdict verdict;
    const char *words;
} rows[] = {
    {"git", "", DENY, "push"},

    {"gh", "workflow", DENY, "run"},
    {"gh", "release", PASS, "list ls view download verify verify-asset"},
    {"gh", "release", DENY, "*"},

    {"terraform", "", DENY, "apply destroy import refresh taint untaint force-unlock test"},
    {"terraform", "state", DENY, "mv rm push replace-provider"},
    {"terraform", "workspace", DENY, "new delete"},

    {"kubectl", "", PASS,
     "get describe logs top events explain diff wait version api-resources api-versions "
     "cluster-info config kustomize completion options plugin help port-forward proxy __complete*"},
    {"kubectl", "", READ_ON, "rollout auth"},
    {"kubectl", "", DENY, ANY},
    {"kubectl", LATER, PASS, "status history can-i whoami"},
    {"kubectl", LATER, DENY, ANY},

    {"aws", "", PASS, "configure help history login logout"},
    {"aws", LATER, PASS,
     "describe* list* get* head-* batch-get-* batch-describe-* admin-get-* admin-list-* search* "
     "lookup-* filter-* select* query scan validate* estimate-* simulate-* preview-* check-* "
     "download-* wait ls presign tail help login logout assume-role* update-kubeconfig"},
    {"aws", LATER, DENY, ANY},

    {"az", "", PASS, "login logout version help find config configure extension"},
    {"az", "bicep", DENY, "publish"},
    {"az", "bicep", PASS, "*"},
    {"az", "account", PASS, "set clear"},
    {"az", "cloud", PASS, "set"},
    {"az", LATER, DENY, "create delete update set add remove"},
    {"az", LATER, PASS,
     "list list-* show show-* get get-* exists check-* wait validate what-if download "
     "download-* tail logs login logout"},
    {"az", "devops", PASS, "configure"},
    {"az", "* export", PASS, END}, /* these two also name groups */
    {"az", "* query", PASS, END},
    {"az", "?* ?*", DENY, END},
    {"az", "", DENY, "rest"},

    {"gcloud", "", PASS, GCLOUD_LOCAL},
    {"gcloud", "alpha", PASS, GCLOUD_LOCAL},
    {"gcloud", "beta", PASS, GCLOUD_LOCAL},
    {"gcloud", "alpha", READ_ON, ANY},
    {"gcloud", "beta", READ_ON, ANY},
    {"gcloud", LATER, DENY,
     "create delete update deploy patch set add remove start stop reset resize restart restore "
     "submit import enable disable execute call publish ssh scp cp mv rm rsync add-* set-* "
     "remove-* create-* delete-* update-* upgrade run failover suspend resume pause cancel "
     "rollback promote*"},
    {"gcloud", LATER, PASS,
     "list list-* describe describe-* get get-* search search-* print-* read tail log ls cat du "
     "wait access"},
    {"gcloud", "?* ?*", DENY, END},
};

/* With repeats. */
static void deploy_programs(struct strs *names)
{
    for (size_t i = 0; i < COUNT(rows); i++)
        strs_add(names, rows[i].program);
}

/* False if the command only asks for help. */
static bool find_words(const char *program, char *const *args, struct strs *words)
{
    for (bool has_flags = true; *args; args++) {
        if (!has_flags || !flag_is_flag(*args)) {
            if (words->count < WORDS_MAX)
                strs_add(words, *args);
        } else if (str_eq(*args, "--")) {
            has_flags = false;
        } else if (str_matches_any("-h -help --help", *args, 0)) {
            return false;
        } else if (args[1] && !flag_is_flag(args[1]) &&
                   flag_value_of(program, *args) == FLAG_TAKES_NEXT) {
            args++;
        }
    }
    if (str_eq(program, "aws") && words->count == 3 && str_eq(words->items[2], "help"))
        return false;
    strs_add(words, END);
    return true;
}

static enum verdict verdict_on(const char *program, const char *earlier, const char *word)
{
    for (const struct row *row = rows; row < rows + COUNT(rows); row++)
        if (str_eq(row->program, program) && fnmatch(row->after, earlier, 0) == 0 &&
            str_matches_any(row->words, word, 0))
            return row->verdict;
    return READ_ON;
}

/* As block_match. */
static char *deploy_match(const char *program, char *const *args)
{
    OWNED_STRS struct strs words = {0};
    OWNED_BUF struct buf read = {0};
    enum verdict verdict = find_words(program, args, &words) ? READ_ON : PASS;
    for (size_t i = 0; verdict == READ_ON && i < words.count; i++) {
        verdict = verdict_on(program, buf_str(&read), words.items[i]);
        if (i + 1 < words.count)
            buf_addf(&read, "%s%s", i ? " " : "", words.items[i]);
    }
    return verdict == DENY ? str_fmt("%s %s", program, buf_str(&read)) : NULL;
}

/* Rules that name a program and its leading arguments. */

#define PROGRAM_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._+-"

static const char *problem_with(const char *rule, const struct strs *words)
{
    if (strlen(rule) > BLOCK_RULE_MAX || words->count > BLOCK_WORDS_MAX)
        return "is past the limit of 16 words and 512 bytes";
    for (const char *at = rule; *at; at++)
        if (iscntrl((unsigned char)*at) || strchr("\"',*", *at))
            return "holds a quote, a comma, a * or a control character";
    const char *program = words->count ? words->items[0] : "";
    if (str_eq(program, BLOCK_DEPLOY) && words->count == 1)
        return NULL;
    if (!*program || strchr("-.", *program) || program[strspn(program, PROGRAM_NAME)] ||
        strlen(program) > PROGRAM_NAME_MAX)
        return "does not start with a program's bare name";
    return NULL;
}

bool block_check_rule(char *rule, struct err *err)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, rule, " ");
    const char *problem = problem_with(rule, &words);
    if (!problem)
        return true;
    err_usage(err, "the rule \"%.80s\" %s", rule, problem);
    return err_hint(err, "A rule is a program and leading arguments, such as git or \"gh workflow "
                         "run\", or " BLOCK_DEPLOY ".");
}

void block_programs(const struct strs *rules, struct strs *programs)
{
    for (size_t i = 0; i < rules->count; i++) {
        OWNED_STRS struct strs named = {0};
        const char *rule = rules->items[i] + strspn(rules->items[i], " ");
        if (str_starts(rule, BLOCK_DEPLOY))
            deploy_programs(&named);
        else
            strs_keep(&named, str_ndup(rule, strcspn(rule, " ")));
        for (size_t k = 0; k < named.count; k++)
            if (!strs_has(programs, named.items[k]))
                strs_add(programs, named.items[k]);
    }
}

/* How many of the wanted words this one argument is: --context=prod may be two. */
static size_t words_in(const char *arg, char *const *wanted)
{
    if (str_eq(arg, *wanted))
        return 1;
    size_t length = strlen(*wanted);
    if (!flag_is_flag(arg) || !str_starts(arg, *wanted) || arg[length] != '=')
        return 0;
    return str_eq(arg + length + 1, wanted[1]) ? 2 : 1;
}

/* A flag may or may not take the next argument, so every reading is followed at once. Bit n of a
 * set stands for a reading that has found n of the rule's words. */
static bool matches(const struct strs *rule, char *const *args)
{
    uint32_t at_word = 1U << 1, at_value = 0, whole = 1U << rule->count;
    for (; *args && (at_word || at_value) && !(at_word & whole); args++) {
        uint32_t before = at_word;
        at_word = at_value;
        at_value = 0;
        for (size_t n = 1; n < rule->count; n++) {
            if (!(before & 1U << n))
                continue;
            size_t found = words_in(*args, rule->items + n);
            at_word |= found ? 1U << (n + found) : 0;
            if (flag_is_flag(rule->items[n])) { /* it may stand anywhere later */
                at_word |= 1U << n;
            } else if (flag_is_flag(*args)) {
                enum flag_value value = flag_value_of(n == 1 ? rule->items[0] : NULL, *args);
                at_word |= value != FLAG_TAKES_NEXT ? 1U << n : 0;
                at_value |= value != FLAG_ALONE ? 1U << n : 0;
            }
        }
    }
    return (at_word & whole) != 0;
}

/* git gets its credentials this way, and a rule for gh is not one for git. */
static bool is_exempt(const struct strs *rule, char *const *args)
{
    return str_eq(rule->items[0], "gh") && str_eq(args[0], "auth") &&
           str_eq(args[1], "git-credential") && !strs_has(rule, "git-credential");
}

static char *match_rule(const char *text, const char *program, char *const *args)
{
    OWNED_STRS struct strs rule = {0};
    strs_split(&rule, text, " ");
    if (!rule.count || rule.count > BLOCK_WORDS_MAX)
        return NULL;
    if (str_eq(rule.items[0], BLOCK_DEPLOY))
        return deploy_match(program, args);
    bool denies = str_eq(rule.items[0], program) && matches(&rule, args) && !is_exempt(&rule, args);
    return denies ? strs_join(&rule, " ") : NULL;
}

/* Of several rules that apply, the widest is named. */
char *block_match(const struct strs *rules, const char *program, char *const *args)
{
    OWNED_ARENA struct arena arena = {0};
    const char *widest = NULL;
    for (size_t i = 0; i < rules->count; i++) {
        const char *denied = arena_keep(&arena, match_rule(rules->items[i], program, args));
        if (denied && (!widest || strlen(denied) < strlen(widest)))
            widest = denied;
    }
    return widest ? str_dup(widest) : NULL;
}
