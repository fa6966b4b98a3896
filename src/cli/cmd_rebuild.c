#include "cli/command.h"

#include "base/log.h"
#include "cli/output.h"
#include "identity/identity.h"
#include "image/image.h"

static const struct option no_cache = {"no-cache", 0, NULL,
                                       "Run every step again, which fetches current packages"};

/* Only where a gate is in use, since a base image may be too old to have one. */
static bool rebuild_gate(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *image = NULL;
    bool exists;
    if (!image_exists(&sandbox->engine, sandbox->names.gate_image, &exists, err))
        return false;
    if (!exists && sandbox_network(sandbox) != NETWORK_ALLOWLIST)
        return true;
    return image_ensure_gate(sandbox, IMAGE_REBUILD, &image, err);
}

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    OWNED_JSON json_t *image = NULL;
    OWNED_JSON json_t *container = NULL;
    if (!sandbox_open(&sandbox, err) ||
        !image_inputs_make(&sandbox.layout.settings, &inputs, err) ||
        !sandbox_connect(&sandbox, err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_IF_UNSEEN, err))
        return false;
    enum image_policy policy = args_has(args, &no_cache) ? IMAGE_REBUILD_FRESH : IMAGE_REBUILD;
    if (!image_ensure(&sandbox, &inputs, policy, &image, err) || !rebuild_gate(&sandbox, err))
        return false;
    const char *id = json_text_at(image, "Id");
    if (sandbox_inspect(&sandbox, &container, err) && container_is_up(container) &&
        !str_eq(json_text_at(container, "Image"), id))
        log_note("the running sandbox keeps the old image until `sandbox up --recreate`");
    OWNED_JSON json_t *result =
        json_pack("{s:s,s:s}", "image", sandbox.names.image, "image_id", id);
    if (args_has(args, &option_json))
        print_json(result);
    else
        print_line("built %s", sandbox.names.image);
    return true;
}

const struct command cmd_rebuild = {
    .name = "rebuild",
    .summary = "Build the images again",
    .options = OPTIONS(&no_cache, &option_json),
    .run = run,
};
