#include "ops/ops.h"

#include "devcontainer/devcontainer.h"

#include <stdlib.h>

void op_free(struct op *op)
{
    json_decref(op->result);
    free(op->summary);
}

json_t *op_error_to_json(const struct err *failure)
{
    return json_pack("{s:s,s:o,s:o,s:b}", "code", err_code_name(failure), "message",
                     json_text(failure->text), "hint", json_text(failure->hint), "retryable",
                     err_is_retryable(failure));
}

json_t *op_to_json(const struct op *op, const struct err *failure)
{
    if (json_is_array(op->result) && !failure)
        return json_incref(op->result);
    json_t *object = json_is_object(op->result) ? json_copy(op->result) : json_object();
    OWNED_STRS struct strs warnings = {0};
    log_kept_warnings(&warnings);
    if (warnings.count && !json_object_get(object, "warnings"))
        json_object_set_new(object, "warnings", json_from_strs(&warnings));
    if (failure)
        json_object_set_new(object, "error", op_error_to_json(failure));
    return object;
}

bool op_open_sandbox(const struct op *op, const char *scratch_id, struct sandbox *sandbox,
                     struct err *err)
{
    struct layout *layout = &sandbox->layout;
    if (scratch_id)
        return scratch_enter(scratch_id, sandbox, err);
    if (!sandbox_open(sandbox, err))
        return false;
    if (!op || !op->devcontainer)
        return true;
    const char *file =
        arena_keep(&layout->arena, devcontainer_find(layout, "", op->devcontainer, err));
    if (!file)
        return false;
    if (!sandbox->is_for_scratch && !path_below(layout->workspace, file)) {
        err_usage(err, "%s is not in the workspace %s", file, layout->workspace);
        return err_hint(
            err, "Move the repository there, or use `sandbox scratch create --devcontainer`.");
    }
    sandbox->devcontainer_file = file;
    return !sandbox->names.login || sandbox_name(sandbox, NULL, err);
}
