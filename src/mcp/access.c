/* A server may use the sandboxes that its command line gave it, and those that a server made of the
 * same repository. It locks each that it uses, so another agent's are out of reach until that
 * agent's server has ended. */
#include "mcp/mcp.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK "mcp.lock"

void mcp_access_free(struct mcp_access *access)
{
    const char *id;
    json_t *fd;
    json_object_foreach (access->held, id, fd)
        close((int)json_integer_value(fd));
    json_decref(access->held);
    free(access->top);
}

static int take_lock(const struct scratch *scratch)
{
    OWNED char *path = path_join(scratch->folder, LOCK);
    OWNED_FD int lock = file_open_or_create(AT_FDCWD, path, O_RDWR, 0600);
    return lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 ? fd_move(&lock) : -1;
}

static bool hold(struct mcp_access *access, const struct scratch *scratch)
{
    if (json_object_get(access->held, scratch->id))
        return true;
    int lock = take_lock(scratch);
    return lock >= 0 && json_object_set_new(access->held, scratch->id, json_integer(lock)) == 0;
}

void mcp_access_hold(struct mcp_access *access, const char *id)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (scratch_load(id, &scratch, ERR_IGNORED) && scratch.state)
        (void)hold(access, &scratch);
}

static bool hold_given(struct mcp_access *access, const char *top, const char *id, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_load(id, &scratch, ERR_IGNORED) || !scratch.state) {
        log_warning("--in: there is no scratch sandbox %s", id);
        return true;
    }
    if (!str_eq(scratch_text(&scratch, "repository"), top))
        return err_usage(err, "the server's --in %s is a sandbox of another repository", id);
    return hold(access, &scratch) || err_set(err, "another server is using the sandbox %s", id);
}

/* It also lets go of those that are gone. */
bool mcp_access_open(struct mcp_access *access, struct err *err)
{
    const char *id;
    json_t *fd;
    void *next;
    json_object_foreach_safe(access->held, next, id, fd)
    {
        if (scratch_exists(id))
            continue;
        close((int)json_integer_value(fd));
        json_object_del(access->held, id);
    }
    if (access->top)
        return true;
    OWNED_SANDBOX struct sandbox sandbox = {.layout.is_quiet = true};
    OWNED char *folder =
        env_absolute(access->options->repository ? access->options->repository : "", NULL);
    OWNED char *top =
        sandbox_open(&sandbox, err) ? staging_find_top(&sandbox.layout, folder, err) : NULL;
    for (size_t i = 0; top && i < access->given->count; i++)
        if (!hold_given(access, top, access->given->items[i], err))
            return false;
    access->top = top ? str_dup(top) : NULL;
    return top != NULL;
}

static bool may_take(const struct mcp_access *access, const struct scratch *scratch)
{
    return json_is_true(json_at(scratch->state, KEY_FOR_MCP)) &&
           str_eq(scratch_text(scratch, "repository"), access->top) &&
           str_eq(scratch_text(scratch, "phase"), PHASE_READY);
}

/* The message is the same whether or not it exists. */
char *mcp_access_sandbox(struct mcp_access *access, const char *text, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (scratch_exists(text) && scratch_load(text, &scratch, err) &&
        (json_object_get(access->held, scratch.id) ||
         (may_take(access, &scratch) && hold(access, &scratch))))
        return str_dup(scratch.id);
    err_usage(err, "you have no sandbox \"%.80s\"", text);
    err_code(err, CODE_NOT_FOUND);
    err_hint(err, "The tool `list` shows yours, and `create` makes one.");
    return NULL;
}

char *mcp_access_run(struct mcp_access *access, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    char *id = name_check(run, "a run", err) && runs_open_one(run, &runs, &record, err) &&
                       str_eq(record.id, run)
                   ? mcp_access_sandbox(access, record_text(&record, "SCRATCH_ID"), err)
                   : NULL;
    if (id)
        return id;
    err_usage(err, "your sandboxes have no run \"%.80s\"", run);
    err_code(err, CODE_NOT_FOUND);
    err_hint(err, "Give the `run_id` that `run` returned.");
    return NULL;
}

void mcp_access_list(struct mcp_access *access, struct strs *ids)
{
    OWNED_STRS struct strs all = {0};
    scratch_ids(&all);
    for (size_t i = 0; i < all.count; i++) {
        OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
        bool is_held = json_object_get(access->held, all.items[i]) != NULL;
        OWNED_FD int lock = !is_held && scratch_load(all.items[i], &scratch, ERR_IGNORED) &&
                                    may_take(access, &scratch)
                                ? take_lock(&scratch)
                                : -1;
        if (is_held || lock >= 0)
            strs_add(ids, all.items[i]);
    }
}
