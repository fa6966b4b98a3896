#include "editor/editor_file.h"

#include "protocol/paths.h"
#include "run/run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define OPENED_FOLDER "${localWorkspaceFolder}"
/* Not a valid name, so a tool that would make a container without the walls stops, and says why. */
#define NO_IMAGE "None. Only sandbox makes this container: run sandbox up --recreate, and reopen"

enum {
    FILE_MAX = 1 << 20
};

void editor_file_free(struct editor_file *file)
{
    free(file->folder);
    free(file->path);
    json_release(&file->content);
}

static json_t *start_command(const struct layout *layout, bool is_portable)
{
    OWNED_STRS struct strs words = {0};
    if (is_portable)
        strs_add(&words, OPENED_FOLDER "/bin/sandbox.sh");
    else
        layout_own_command(layout, &(struct strs){0}, &words);
    strs_split(&words, "devcontainer --start " OPENED_FOLDER, " ");
    return json_from_strs(&words);
}

/* Of all but what the user is free to change. */
static struct digest seal_of(json_t *content)
{
    OWNED_JSON json_t *ours = json_copy(content);
    OWNED_BUF struct buf text = {0};
    json_object_del(ours, "customizations");
    buf_add_json(&text, ours, JSON_COMPACT | JSON_SORT_KEYS);
    return digest_buf(&text);
}

static json_t *describe(const struct layout *layout, bool is_portable, const char *inside)
{
    json_t *content = json_pack("{s:s,s:o,s:s,s:o,s:b,s:b,s:s}", "name", "sandbox",
                                "initializeCommand", start_command(layout, is_portable), "image",
                                NO_IMAGE, "workspaceFolder", json_text(inside), "overrideCommand",
                                false, "updateRemoteUserUID", false, "shutdownAction", "none");
    json_object_set_new(content, "customizations",
                        json_pack("{s:{s:s}}", "sandbox", "seal", seal_of(content).hex));
    return content;
}

bool editor_file_plan(struct sandbox *sandbox, struct editor_file *file, struct err *err)
{
    struct layout *layout = &sandbox->layout;
    OWNED char *here = env_absolute("", NULL);
    OWNED_PLAN struct mount_plan plan = {0};
    bool is_portable = str_eq(here, layout->checkout);
    if (!is_portable && (!identity_name_sandbox(sandbox, GITHUB_CHECK_NEVER, err) ||
                         !mount_plan_make(layout, sandbox->names.login, NULL, &plan, err)))
        return false;
    file->folder =
        str_dup(is_portable || path_below(layout->workspace, here) ? here : layout->workspace);
    file->path = path_join(file->folder, EDITOR_FOLDER "/" EDITOR_FILE);
    OWNED char *inside = is_portable ? NULL : layout_path_inside(layout, file->folder);
    file->content = describe(layout, is_portable, inside ? inside : PATH_WORKSPACE);
    return true;
}

static int open_folder(const struct sandbox *sandbox, const struct editor_file *file, mode_t mode,
                       struct err *err)
{
    OWNED_FD int project = layout_open(&sandbox->layout, file->folder, mode, err);
    return project < 0 ? -1 : dir_make_beneath(project, EDITOR_FOLDER, mode, err);
}

/* NULL unless it is plain JSON. */
static json_t *read_present(const struct sandbox *sandbox, const struct editor_file *file,
                            bool *exists)
{
    struct err err;
    OWNED_BUF struct buf saved = BUF_CAPPED(FILE_MAX);
    OWNED_BUF struct buf text = {0};
    OWNED_FD int folder = open_folder(sandbox, file, 0, &err);
    bool is_read = folder >= 0 && file_read_beneath(folder, EDITOR_FILE, &saved, &err);
    *exists = is_read || err.cause != ENOENT;
    if (is_read)
        text_normalize(buf_str(&saved), saved.len, &text);
    return is_read ? json_from_buf(&text) : NULL;
}

enum editor_file_state editor_file_compare(const struct sandbox *sandbox,
                                           const struct editor_file *file)
{
    bool exists;
    OWNED_JSON json_t *present = read_present(sandbox, file, &exists);
    const char *seal = json_text_at(present, EDITOR_SEAL);
    if (!exists)
        return EDITOR_FILE_MISSING;
    if (!*seal || !str_eq(seal, seal_of(present).hex))
        return EDITOR_FILE_FOREIGN;
    return str_eq(seal, seal_of(file->content).hex) ? EDITOR_FILE_CURRENT : EDITOR_FILE_OUTDATED;
}

bool editor_file_write(const struct sandbox *sandbox, const struct editor_file *file,
                       struct err *err)
{
    bool exists;
    OWNED_JSON json_t *present = read_present(sandbox, file, &exists);
    OWNED_JSON json_t *content = json_deep_copy(file->content);
    OWNED_BUF struct buf text = {0};
    json_object_update_missing(json_at(content, "customizations"),
                               json_at(present, "customizations"));
    buf_add_json(&text, content, JSON_INDENT(2));
    buf_add_char(&text, '\n');
    OWNED_FD int folder = open_folder(sandbox, file, 0755, err);
    return (folder >= 0 && file_publish(folder, EDITOR_FILE, &text, 0644, err)) ||
           err_context(err, "writing %s", file->path);
}

static bool check_folder(const struct layout *layout, const char *folder, struct err *err)
{
    OWNED char *real = *folder == '/' ? path_resolve(folder, NULL, err) : NULL;
    if (real && path_below(layout->workspace, real))
        return true;
    err_usage(err, "%s is not a folder's full path in the workspace %s", folder, layout->workspace);
    return err_hint(err, "Run `sandbox devcontainer` in it again, or `sandbox config set "
                         "SANDBOX_WORKSPACE FOLDER`.");
}

static bool check_found(const struct sandbox *sandbox, const char *folder, const char *id,
                        struct err *err)
{
    OWNED char *label = str_fmt(LABEL_EDITOR_FOLDER "=%s", folder);
    OWNED_CONTAINERS struct container_list list = {0};
    /* Ours or not: the editor takes the first that it finds. */
    if (!container_list(&sandbox->engine,
                        (struct container_filter){.label = label, .with_foreign = true}, &list,
                        err))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        const char *other = list.items[i].id;
        if (str_eq(other, id))
            continue;
        err_refuse(err, "to let an editor in: it might take the container %.12s for the sandbox",
                   other);
        return err_hint(err, "That one was also made for %s. Remove it.", folder);
    }
    if (list.count)
        return true;
    err_set(err, "%s was not started for an editor in %s", sandbox->names.container, folder);
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err, "Run `sandbox up --recreate` once, which ends what runs there, and "
                         "reopen. Or attach the editor to the running container.");
}

bool editor_start(struct sandbox *sandbox, const char *folder, struct err *err)
{
    struct conn_cache cache;
    sandbox->may_add_workspace = true;
    if (!check_folder(&sandbox->layout, folder, err) ||
        !dispatch_guard(sandbox, &(struct strs){0}, err) ||
        !identity_name_sandbox(sandbox, GITHUB_CHECK_IF_UNSEEN, err) ||
        !editor_save(sandbox->layout.workspace, sandbox->names.container, folder, err) ||
        !sandbox_up(sandbox, &(struct up_options){.is_explicit = true}, &cache, err))
        return false;
    credential_watch_leave_running(sandbox, &cache.address);
    return check_found(sandbox, folder, cache.address.container_id, err);
}
