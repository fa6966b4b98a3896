/* `scratch sync`. */
#include "transfer/transfer.h"

#include "protocol/paths.h"
#include "scratch/bundle.h"
#include "scratch/refs.h"

#define REF "refs/heads/" SYNC_BRANCH

/* $1 is the commit, and $2 lists those whose parents the host lacks. The line in PATH_KEPT_REFS
 * tells the host's commits from the sandbox's own. */
static const char script_text[] =
    "git() { command git -c core.hooksPath=/dev/null \"$@\"; }\n"
    "old=$(git rev-parse -q --verify " REF ") || :\n"
    "if git worktree list --porcelain | grep -qx 'branch " REF "'; then\n"
    "    echo 'the branch " SYNC_BRANCH " is checked out inside; switch to another' >&2; exit 1\n"
    "elif [ \"$old\" ] && ! grep -qs \"^$old\" " PATH_KEPT_REFS "; then\n"
    "    echo 'the branch " SYNC_BRANCH " inside has commits of its own; rename it' >&2; exit 1\n"
    "fi\n"
    "for commit in $2; do echo \"$commit\" >>.git/shallow; done\n"
    "cat | git bundle unbundle /dev/stdin\n"
    "echo \"$1 " REF "\" >>" PATH_KEPT_REFS "\n"
    "git update-ref -m 'sandbox scratch sync' " REF " \"$1\"\n";

static bool pack_head(const struct sandbox *sandbox, const struct scratch *scratch, int spool,
                      git_oid *head, struct strs *shallow, struct err *err)
{
    OWNED_STAGING struct staging_repo staging = STAGING_NONE;
    OWNED_STRS struct strs known = {0};
    if (!scratch_open_staging(sandbox, scratch, &staging, err) ||
        !scratch_open_host(sandbox, scratch, &staging, err) ||
        !refs_read(&staging, "HEAD", head, err))
        return false;
    if (oid_is_none(head))
        return err_usage(err, "%s has no commit yet", staging.top);
    git_oid base = oid_from(scratch_text(scratch, "base"));
    if (git2.git_odb_exists(staging.objects, &base))
        strs_add(&known, oid_text(&base).text);
    return bundle_write(&(struct bundle){&staging, *head, REF, known, shallow}, spool, err);
}

char *transfer_sync(struct dispatch *dispatch, const struct scratch *scratch, struct err *err)
{
    OWNED_STRS struct strs shallow = {0};
    OWNED_FD int spool = transfer_spool(err);
    git_oid head;
    if (spool < 0 || !sandbox_connect(dispatch->sandbox, err) ||
        !pack_head(dispatch->sandbox, scratch, spool, &head, &shallow, err))
        return NULL;
    OWNED char *edges = strs_join(&shallow, " ");
    struct oid_text commit = oid_text(&head);
    struct script script = {script_text, ARGV(commit.text, edges), .input = spool};
    return transfer_run(dispatch, &script, err) ? str_dup(commit.text) : NULL;
}
