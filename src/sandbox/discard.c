#include "sandbox/discard.h"

#include "egress/gate_container.h"
#include "image/image.h"
#include "sandbox/conn_cache.h"

bool sandbox_discard(const struct sandbox *sandbox, json_t *container,
                     struct save_result *save_result, struct err *err)
{
    conn_cache_delete(sandbox);
    mount_diff_delete_start(sandbox_key(sandbox).text);
    if ((container_is_up(container) && !container_stop(sandbox, container, save_result, err)) ||
        !object_remove(&sandbox->engine, CONTAINER, json_text_at(container, "Id"), err))
        return false;
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    channel_folder_remove(address.channel);
    if (!sandbox->names.scratch) {
        mount_leftovers_remove(&sandbox->layout, sandbox->names.login);
        mount_hooks_write_back(&sandbox->layout, sandbox->names.login);
    }
    if (!gate_remove(sandbox, err))
        return false;
    image_remove_if_untagged(&sandbox->engine, address.image_id);
    return true;
}
