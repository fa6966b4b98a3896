#include "container/activity.h"

#include "base/path.h"
#include "protocol/paths.h"
#include "run/record/lock.h"

#include <string.h>

enum {
    NAMES_SHOWN = 12
};

/* The command line is the last column, on Docker and on Podman. */
static void add_program(json_t *process, struct strs *names)
{
    const char *line = json_string_value(json_array_get(process, json_array_size(process) - 1));
    if (!line || str_starts(line, PATH_ENTRYPOINT " --") || str_ends(line, "<defunct>"))
        return;
    OWNED char *program = str_ndup(line, strcspn(line, " :"));
    OWNED char *name = str_fmt("%.40s", path_name(program));
    if (!strs_has(names, name))
        strs_add(names, name);
}

bool activity_list(const struct sandbox *sandbox, json_t *container, struct strs *names,
                   struct err *err)
{
    if (!container_is_up(container))
        return true;
    OWNED_STRS struct strs runs = {0};
    run_lock_list_running(&sandbox->layout, sandbox->names.container, &runs);
    for (size_t i = 0; i < runs.count; i++)
        strs_addf(names, "the run %s", runs.items[i]);

    OWNED char *path = str_fmt("/containers/%s/top", json_text_at(container, "Id"));
    OWNED_JSON json_t *top = NULL;
    struct engine_call call = {.method = "GET", .path = path, .tolerate = {404, 409}};
    if (!engine_call(&sandbox->engine, &call, &top, err))
        return err_context(err, "listing the processes of %s", sandbox->names.container);
    size_t i;
    json_t *process;
    json_array_foreach (json_at(top, "Processes"), i, process)
        add_program(process, names);
    return true;
}

bool activity_inspect(struct sandbox *sandbox, struct strs *names, struct err *err)
{
    struct err ignored;
    OWNED_JSON json_t *container = NULL;
    if (!sandbox_connect(sandbox, err))
        return false;
    if (sandbox->names.login && sandbox_inspect(sandbox, &container, &ignored))
        (void)activity_list(sandbox, container, names, &ignored);
    return true;
}

char *activity_text(const struct strs *names)
{
    struct buf text = {0};
    for (size_t i = 0; i < names->count && i < NAMES_SHOWN; i++)
        buf_addf(&text, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > NAMES_SHOWN)
        buf_addf(&text, " and %zu more", names->count - NAMES_SHOWN);
    return buf_take(&text);
}
