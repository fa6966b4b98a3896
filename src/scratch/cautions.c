/* What the host would do with a file that comes out of a sandbox. */
#include "scratch/work.h"

#include <string.h>
#include <strings.h>

/* In any folder and any case. A link in the place of a file's folder counts as well. */
static const char *run_by(const char *path, bool is_link)
{
    static const struct host_executed_file parts[] = {
        {"/.husky/", "git"},
        {"/.githooks/", "git"},
        {"/.git/", "git"},
        {"/devcontainer.json/", "VS Code"},
        {".code-workspace/", "VS Code"},
    };
    OWNED char *framed = str_fmt("/%s/", path);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (strcasestr(framed, parts[i].path))
            return parts[i].by;
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED char *hooks = str_fmt("/%s/hooks/", agent_table[id].folder);
        if (strcasestr(framed, hooks))
            return agent_table[id].title;
    }
    for (const struct host_executed_file *file = host_executed_files; file->path; file++) {
        int length = is_link ? (int)strcspn(file->path, "/") : (int)strlen(file->path);
        OWNED char *wanted = str_fmt("/%.*s/", length, file->path);
        if (strcasestr(framed, wanted))
            return file->by;
    }
    return NULL;
}

/* A ".." after a name could start from another link, so only those at the start are followed. */
bool work_link_leads_out(const char *link, size_t depth)
{
    OWNED_STRS struct strs steps = {0};
    bool has_name = false;
    strs_split(&steps, link, "/");
    for (size_t i = 0; i < steps.count; i++) {
        const char *step = steps.items[i];
        if (str_eq(step, "..") ? has_name || !--depth
                               : !str_eq(step, ".") && git_name_problem(step, strlen(step), false))
            return true;
        has_name |= !str_eq(step, "..") && !str_eq(step, ".");
    }
    return *link == '/';
}

static bool leads_out(const struct staging_repo *staging, const struct change *link)
{
    OWNED_GIT(git_blob) *blob = NULL;
    if (git2.git_blob_lookup(&blob, staging->own, &link->after.id) < 0)
        return true;
    OWNED char *target =
        str_ndup(git2.git_blob_rawcontent(blob), (size_t)git2.git_blob_rawsize(blob));
    OWNED_STRS struct strs steps = {0};
    strs_split(&steps, link->path, "/");
    return work_link_leads_out(target, steps.count);
}

const char *work_executed_by(const struct strs *executed, const char *top, const char *path,
                             bool is_link)
{
    OWNED char *full = path_join(top, path);
    str_lower(full); /* the host's disk may ignore case */
    for (size_t i = 0; i < executed->count; i++) {
        OWNED char *item = str_dup(executed->items[i]);
        str_lower(item);
        if (path_below(item, full) || path_below(full, item))
            return "git";
    }
    return run_by(path, is_link);
}

static char *caution_for(const struct staging_repo *staging, const char *by,
                         const struct change *change)
{
    if (!change->after.mode)
        return NULL;
    if (by)
        return str_fmt("%s on the host would execute it", by);
    if (change->after.mode == GIT_FILEMODE_LINK && leads_out(staging, change))
        return str_dup("it is a link that leads out of the working tree");
    if (change->after.mode == GIT_FILEMODE_COMMIT || strcasecmp(change->path, ".gitmodules") == 0)
        return str_dup("it chooses what `git submodule update` fetches");
    if (strcasecmp(path_name(change->path), ".gitattributes") == 0)
        return str_dup("it chooses the filters that git on the host executes");
    return NULL;
}

json_t *work_describe(const struct staging_repo *staging, const struct changes *changes)
{
    json_t *files = json_array();
    OWNED_STRS struct strs executed = {0};
    if (changes->count)
        staging_list_executed(staging, &executed);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const char *by = !change->after.mode
                             ? NULL
                             : work_executed_by(&executed, staging->top, change->path,
                                                change->after.mode == GIT_FILEMODE_LINK);
        OWNED char *caution = caution_for(staging, by, change);
        const char *status = !change->before.mode ? "added"
                             : change->after.mode ? "modified"
                                                  : "deleted";
        json_array_append_new(files, json_pack("{s:o,s:s,s:s*,s:o*}", "path",
                                               json_text(change->path), "status", status, "caution",
                                               caution, "executed", by ? json_true() : NULL));
    }
    return files;
}
