#include "policy/block/deploy.h"

#include "base/buf.h"
#include "policy/block/flags.h"

#include <fnmatch.h>

#define END "$" /* stands after the last word */
#define ANY "[!$]*"
#define LATER "?*"
#define GCLOUD_LOCAL "auth config components init info version help topic"

enum {
    WORDS_MAX = 10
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

void deploy_programs(struct strs *programs)
{
    for (size_t i = 0; i < COUNT(rows); i++)
        strs_add(programs, rows[i].program);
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
        } else if (flag_matches_globs(*args, "-h -help --help")) {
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
            flag_matches_globs(word, row->words))
            return row->verdict;
    return READ_ON;
}

char *deploy_match(const char *program, char *const *args)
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
