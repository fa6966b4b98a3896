/* The skills and agents' settings that a new scratch sandbox gets. */
#include "scratch/fill.h"

#include "protocol/paths.h"

enum {
    SEED_FILES_MAX = 256 << 20
};

static bool add_skills(struct seed_packer *self, struct layout *layout, struct err *err)
{
    OWNED_MOUNTS struct mounts mounts = {0};
    if (!skills_add(layout, &mounts, err) || !layout_check_tree(layout, layout->workspace, err) ||
        (layout->projects && !layout_check_tree(layout, layout->projects, err)))
        return false;
    for (size_t i = 0; i < mounts.count; i++)
        if (!seed_packer_add(self, mounts.items[i].source,
                             path_below(PATH_AGENT_FILES, mounts.items[i].target), err))
            return false;
    return true;
}

static bool add_settings(struct seed_packer self, const char *agent, struct err *err)
{
    enum agent_id id = agent_from_name(agent);
    if (id == AGENT_COUNT) {
        err_usage(err, "--agent-settings: \"%.80s\" is no agent", agent);
        OWNED char *known = agent_names("or");
        return err_hint(err, "Give %s.", known);
    }
    OWNED char *named = mount_plan_agent_folder(id);
    OWNED char *folder = path_resolve(named, NULL, err);
    OWNED_STRS struct strs names = {0};
    CLEANUP(seed_filter_free)
    struct seed_filter filter = seed_filter_for(self.layout->config, named, agent_table[id].folder);
    size_t before = self.frames->len;
    self.filter = &filter;
    strs_split(&names, agent_table[id].settings, " ");
    for (size_t i = 0; folder && i < names.count; i++) {
        OWNED char *source = path_join(folder, names.items[i]);
        OWNED char *target = str_fmt("%s/%s", agent_table[id].folder, names.items[i]);
        if (!seed_packer_add(&self, source, target, err))
            return false;
    }
    for (size_t i = 0; i < filter.notes.count; i++)
        log_note("%s", filter.notes.items[i]);
    if (folder && self.frames->len == before)
        log_note("%s has no settings to copy", named);
    return folder != NULL;
}

bool seed_files_pack(struct layout *layout, const struct strs *agents, struct buf *frames,
                     struct err *err)
{
    struct seed_packer self = {.layout = layout, .frames = frames, .limit = SEED_FILES_MAX};
    mount_scan_globs(layout->config, &self.hide);
    bool ok = add_skills(&self, layout, err);
    for (size_t i = 0; ok && i < agents->count; i++)
        ok = add_settings(self, agents->items[i], err);
    strs_free(&self.hide);
    return ok;
}
