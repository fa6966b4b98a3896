/* What is asked of a new scratch sandbox, checked before anything is made. */
#include "scratch/scratch.h"

#include "scratch/fill.h"
#include "scratch/snapshot.h"
#include "scratch/staging.h"

#include <stdlib.h>

enum {
    IDLE_MIN_MS = 1000
};

void scratch_options_free(struct scratch_options *options)
{
    strs_free(&options->agents);
    strs_free(&options->labels);
    strs_free(&options->includes);
}

static bool survives_json(const char *path, struct err *err)
{
    OWNED_JSON json_t *text = json_text(path);
    if (str_eq(json_string_value(text), path))
        return true;
    err_usage(err, "the path %s is not UTF-8", path);
    return err_hint(err, "Rename the folder.");
}

static char *find_top(const struct sandbox *sandbox, const struct scratch_options *options,
                      const struct snapshot *snapshot, struct err *err)
{
    OWNED char *path = env_absolute(options->repository ? options->repository : "", NULL);
    char *top =
        options->takes_snapshots_repository ? NULL : staging_find_top(&sandbox->layout, path, err);
    if (top || !snapshot || options->repository)
        return top;
    return staging_find_top(&sandbox->layout, snapshot_text(snapshot, "repository"), err);
}

static bool read_name_and_bounds(const struct scratch_options *options,
                                 struct scratch_request *request, struct err *err)
{
    if (options->name && !name_check(options->name, "a scratch sandbox", err))
        return false;
    if (options->idle_ms && options->idle_ms < IDLE_MIN_MS)
        return err_usage(err, "--idle needs at least 1s");
    if (options->ref && (!*options->ref || *options->ref == '-'))
        return err_usage(err, "--ref needs a branch, a tag or a commit");
    json_t *labels = labels_parse(&options->labels, err);
    if (!labels)
        return false;
    request->name = options->name;
    request->ref = options->ref;
    request->ttl_ms = options->ttl_ms;
    request->facts = json_pack("{s:o,s:o*,s:o*}", "labels", labels, KEY_IDLE,
                               options->idle_ms ? json_integer(options->idle_ms) : NULL,
                               KEY_FOR_MCP, options->is_for_mcp ? json_true() : NULL);
    return true;
}

static struct digest describe(const struct scratch_options *options, const char *top,
                              const struct strs *agents, const char *devcontainer)
{
    OWNED_BUF struct buf text = {0};
    field_add(&text, "repository", top);
    field_add(&text, "snapshot", options->snapshot ? options->snapshot : "");
    field_add(&text, "ref", options->ref ? options->ref : "");
    field_add_all(&text, "include", &options->includes);
    field_add_all(&text, "agent", agents);
    if (devcontainer)
        field_add(&text, "devcontainer", devcontainer);
    return digest_buf(&text);
}

bool scratch_request_prepare(struct sandbox *sandbox, const struct scratch_options *options,
                             struct scratch_request *request, struct err *err)
{
    OWNED char *all = strs_join(&options->agents, ",");
    OWNED_STRS struct strs given = {0};
    OWNED_STRS struct strs agents = {0};
    strs_split(&given, all, ", ");
    for (size_t i = 0; i < given.count; i++)
        if (!strs_has(&agents, given.items[i]))
            strs_add(&agents, given.items[i]);
    if (!read_name_and_bounds(options, request, err))
        return false;
    if (options->snapshot) {
        request->snapshot = mem_alloc(sizeof *request->snapshot);
        *request->snapshot = SNAPSHOT_NONE;
        if (!snapshot_open(sandbox, options->snapshot, request->snapshot, err))
            return false;
    }
    request->top = find_top(sandbox, options, request->snapshot, err);
    if (!request->top || !survives_json(request->top, err) ||
        !survives_json(sandbox->layout.workspace, err))
        return false;
    request->digest = describe(options, request->top, &agents, sandbox->devcontainer_file);
    if (!scratch_choose_settings(sandbox, err))
        return false;
    if (request->snapshot && json_at(request->snapshot->state, KEY_ENVIRONMENT) &&
        !sandbox_require_docker(sandbox, "a snapshot with a devcontainer or services", err))
        return false;
    return (!request->snapshot ||
            snapshot_check_use(sandbox, request->snapshot, request->top, err)) &&
           seed_files_pack(&sandbox->layout, &agents, &request->seed_files, err);
}

void scratch_request_free(struct scratch_request *request)
{
    free(request->top);
    json_decref(request->facts);
    buf_free(&request->seed_files);
    if (request->snapshot)
        snapshot_free(request->snapshot);
    free(request->snapshot);
}
