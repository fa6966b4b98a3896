/* `verify` and `audit`. */
#include "ops/ops.h"

#include "verify/verify.h"

bool op_verify(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (!op_open_sandbox(op, scratch_id, &sandbox, err) ||
        !verify_sandbox(&sandbox, &op->result, err))
        return false;
    op->status = json_is_true(json_at(op->result, "ok")) ? 0 : ERR_FAILURE;
    return true;
}

/* The last name is not followed, since a link may be the finding. */
static bool add_path(const char *operand, struct strs *paths, struct err *err)
{
    if (!*operand)
        return err_usage(err, "an empty PATH names nothing");
    OWNED char *named = env_absolute(operand, NULL);
    const char *name = path_name(named);
    bool is_folder = !*name || str_eq(name, ".") || str_eq(name, "..");
    OWNED char *folder = is_folder ? str_dup(named) : path_parent(named);
    OWNED char *real = path_resolve(folder, NULL, err);
    if (real)
        strs_keep(paths, path_join(real, is_folder ? "" : name));
    return real != NULL;
}

bool op_audit(struct op *op, const struct audit_request *request,
              bool (*confirm)(json_t *plan, struct err *err), struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_STRS struct strs paths = {0};
    OWNED_JSON json_t *plan = NULL;
    for (size_t i = 0; i < request->paths.count; i++)
        if (!add_path(request->paths.items[i], &paths, err))
            return false;
    if (!sandbox_open(&sandbox, err))
        return false;
    struct audit_request own = *request;
    own.paths = paths;
    if (confirm && own.action == AUDIT_REVERT && !own.dry_run) {
        struct audit_request preview = own;
        preview.dry_run = true;
        plan = audit_run(&sandbox, &preview, err);
        if (!plan || !confirm(plan, err))
            return false;
        /* The baseline is not locked while the user thinks, so the revert is held to that list. */
        own.agreed = json_at(plan, "reverted");
    }
    own.is_shown = !op->is_json;
    op->result = audit_run(&sandbox, &own, err);
    op->status = json_array_size(json_at(op->result, "findings")) ? ERR_FAILURE : 0;
    return op->result != NULL;
}
