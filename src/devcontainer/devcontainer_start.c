#include "devcontainer/devcontainer.h"

#include "base/encode.h"
#include "base/path.h"
#include "container/editor_labels.h"
#include "identity/identity.h"
#include "run/dispatch.h"

static bool check_folder(const struct layout *layout, const char *folder, struct err *err)
{
    OWNED char *real = *folder == '/' ? path_resolve(folder, NULL, err) : NULL;
    if (real && path_below(layout->workspace, real))
        return true;
    err_usage(err, "%s is not a folder's full path in the workspace %s", folder, layout->workspace);
    return err_hint(err, "Run `sandbox devcontainer` in it again, or set SANDBOX_WORKSPACE.");
}

/* Ours or not: the editor takes the first that it finds. */
static bool list_labelled(const struct sandbox *sandbox, const char *folder, json_t **containers,
                          struct err *err)
{
    OWNED char *label = str_fmt(LABEL_EDITOR_FOLDER "=%s", folder);
    OWNED_JSON json_t *filters = json_pack("{s:[o]}", "label", json_text(label));
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf path = {0};
    buf_add_json(&text, filters, JSON_COMPACT);
    buf_add(&path, "/containers/json?all=1&filters=");
    buf_add_urlencoded(&path, text.data);
    struct engine_call call = {.method = "GET", .path = path.data};
    return engine_call(&sandbox->engine, &call, containers, err);
}

static bool check_found(const struct sandbox *sandbox, const char *folder, const char *id,
                        struct err *err)
{
    OWNED_JSON json_t *containers = NULL;
    if (!list_labelled(sandbox, folder, &containers, err))
        return false;
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const char *other = json_text_at(json_array_get(containers, i), "Id");
        if (str_eq(other, id))
            continue;
        err_refuse(err, "to let an editor in: it might take the container %.12s for the sandbox",
                   other);
        return err_hint(err, "That one was also made for %s. Remove it.", folder);
    }
    if (json_array_size(containers))
        return true;
    err_set(err, "%s was not started for an editor in %s", sandbox->names.container, folder);
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err, "Run `sandbox up --recreate` once, which ends what runs there, and "
                         "reopen. Or attach the editor to the running container.");
}

bool devcontainer_start(struct sandbox *sandbox, const char *folder, struct err *err)
{
    struct conn_cache cache;
    sandbox->may_add_workspace = true;
    return check_folder(&sandbox->layout, folder, err) &&
           dispatch_guard(sandbox, &(struct strs){0}, err) &&
           identity_name_sandbox(sandbox, GITHUB_CHECK_IF_UNSEEN, err) &&
           editor_save(sandbox->layout.workspace, sandbox->names.container, folder, err) &&
           sandbox_up(sandbox, &(struct up_options){.is_explicit = true}, &cache, err) &&
           check_found(sandbox, folder, cache.address.container_id, err);
}
