#include "container/editor_labels.h"

#include "config/state.h"

#define KIND "editors"

bool editor_save(const char *workspace, const char *container, const char *folder, struct err *err)
{
    OWNED_JSON json_t *state =
        json_pack("{s:s,s:o}", "container", container, "folder", json_text(folder));
    return state_save(KIND, state_key(workspace).text, state, err);
}

void editor_delete(const char *workspace)
{
    state_delete(KIND, state_key(workspace).text);
}

void editor_add_labels(const char *workspace, const char *container, json_t *labels)
{
    struct err ignored; /* an editor's start writes the record afresh */
    OWNED_JSON json_t *state = NULL;
    if (!state_load(KIND, state_key(workspace).text, &state, &ignored) ||
        !str_eq(json_text_at(state, "container"), container))
        return;
    const char *folder = json_text_at(state, "folder");
    json_object_set_new(labels, LABEL_EDITOR_FOLDER, json_string(folder));
    json_object_set_new(labels, "devcontainer.config_file",
                        json_sprintf("%s/" EDITOR_FOLDER "/" EDITOR_FILE, folder));
}
