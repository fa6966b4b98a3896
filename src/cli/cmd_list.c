#include "cli/command.h"

#include "base/log.h"
#include "cli/output.h"
#include "instance/sandbox.h"

/* An instance that is down shows by its volumes alone. */
static void add_instances(json_t *by_login, json_t *objects)
{
    size_t i;
    json_t *object;
    json_array_foreach (objects, i, object) {
        const char *login = object_label(object, LABEL_LOGIN),
                   *state = json_text_at(object, "State");
        if (!*login || *object_label(object, LABEL_ROLE) || json_object_get(by_login, login))
            continue;
        OWNED_POOL struct pool pool = {0};
        struct names names = names_for(&pool, login);
        json_object_set_new(by_login, login,
                            json_pack("{s:s,s:s,s:s,s:s,s:s}", "login", login, "state",
                                      *state ? state : "down", "container", names.container,
                                      "image", names.image, "workspace",
                                      object_label(object, LABEL_WORKSPACE)));
    }
}

static json_t *sorted_values(json_t *object)
{
    OWNED_STRS struct strs keys = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        strs_add(&keys, json_object_iter_key(at));
    strs_sort(&keys);
    json_t *values = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append(values, json_object_get(object, keys.items[i]));
    return values;
}

static bool run(const struct args *args, int *status, struct err *err)
{
    static const struct column columns[] = {{"LOGIN", "login"},
                                            {"STATE", "state"},
                                            {"CONTAINER", "container"},
                                            {"WORKSPACE", "workspace"}};
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_JSON json_t *containers = NULL;
    OWNED_JSON json_t *volumes = NULL;
    if (!sandbox_connect(&sandbox, err) ||
        !object_list(&sandbox.engine, CONTAINER, NULL, &containers, err) ||
        !object_list(&sandbox.engine, VOLUME, NULL, &volumes, err))
        return false;
    OWNED_JSON json_t *by_login = json_object();
    add_instances(by_login, containers);
    add_instances(by_login, volumes);
    OWNED_JSON json_t *rows = sorted_values(by_login);
    if (args_has(args, &option_json))
        print_json(rows);
    else if (json_array_size(rows))
        print_table(rows, columns, COUNT(columns));
    else
        log_note("there is no sandbox on this engine");
    return true;
}

const struct command cmd_list = {
    .name = "list",
    .summary = "List every sandbox on this engine",
    .options = OPTIONS(&option_json),
    .run = run,
};
