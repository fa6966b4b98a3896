#include "sandbox/discard.h"

#include "egress/container.h"
#include "image/image.h"
#include "mounts/committed_hooks.h"
#include "mounts/coverage.h"
#include "mounts/git_stubs.h"
#include "sandbox/warm.h"

bool container_discard(const struct sandbox *sandbox, json_t *container, struct farewell *farewell,
                       struct err *err)
{
    warm_forget(sandbox);
    coverage_forget_start(warm_key(sandbox).text);
    if ((container_is_up(container) && !container_stop(sandbox, container, farewell, err)) ||
        !object_remove(&sandbox->engine, CONTAINER, json_text_at(container, "Id"), err))
        return false;
    struct route route = route_to(&sandbox->engine, container);
    channel_folder_remove(route.channel);
    if (!sandbox->names.scratch) {
        git_stubs_remove(&sandbox->layout, sandbox->names.login);
        committed_hooks_write_back(&sandbox->layout, sandbox->names.login);
    }
    if (!gate_discard(sandbox, err))
        return false;
    image_drop_if_unnamed(&sandbox->engine, route.image_id);
    return true;
}
