/* SANDBOX_SKILLS: the user's skills and instruction files, each a read-only mount of its own. */
#include "mounts/internal.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SKILL_FILE "SKILL.md"

enum {
    SKILLS_MAX = 1000,
    SEARCH_DEPTH = 4
};

struct skill_mounts {
    struct layout *layout;
    struct mounts *mounts;
    const char *general; /* instructions for each CLI that is given none of its own */
    size_t skills;
};

bool skills_name_is_credential(const char *name)
{
    static const char *const names[] = {
        ".claude.json",     ".env",   ".envrc",     ".netrc",   ".ssh", ".aws", ".gnupg",
        ".git-credentials", "id_rsa", "id_ed25519", "id_ecdsa",
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (str_eq(name, names[i]))
            return true;
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (str_eq(name, agent_table[id].auth_file) ||
            str_eq(name, agent_table[id].encrypted_auth_file))
            return true;
    return false;
}

static bool refuse_credentials(const char *path, struct err *err)
{
    err_refuse(err, "to bring in %s, where credentials are kept", path);
    return err_hint(err, "Name only skills and instruction files, or move that out of the skill.");
}

static bool check_no_credentials(int parent, const char *name, const char *path, int depth,
                                 struct err *err)
{
    struct err no_folder;
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(parent, name, &no_folder);
    if (folder < 0 || depth == SEARCH_DEPTH || str_eq(name, "node_modules") || str_eq(name, ".git"))
        return true;
    if (!dir_list(folder, &names, err))
        return err_context(err, "%s", path);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        if (skills_name_is_credential(names.items[i]))
            return refuse_credentials(inner, err);
        if (!check_no_credentials(folder, names.items[i], inner, depth + 1, err))
            return false;
    }
    return true;
}

/* Even while it holds no login: the next one would appear inside, refresh token and all. */
static bool check_holds_no_cli(const char *real, struct err *err)
{
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED char *folder = mount_plan_agent_folder(id);
        OWNED char *own = path_resolve(folder, NULL, err);
        if (own && path_below(real, own))
            return refuse_credentials(own, err);
    }
    return true;
}

static bool mount_as(struct skill_mounts *self, const char *real, const char *place,
                     const char *name, struct err *err)
{
    OWNED char *target = path_join(place, name);
    const struct mount *earlier = mounts_at(self->mounts, target);
    if (earlier && !str_eq(earlier->source, real)) {
        err_usage(err, "%s and %s would both be %s inside", earlier->source, real, name);
        return err_hint(err, "Leave one of them out.");
    }
    /* Each has a name of its own, by which `up` tells what a running sandbox lacks. */
    struct arena *arena = &self->mounts->arena;
    struct envfile_entry *entry = arena_keep(arena, mem_alloc(sizeof *entry));
    OWNED_BUF struct buf label = {0};
    buf_addf(&label, "%s's ", setting_rows[SET_SKILLS].name);
    buf_add_printable(&label, name, strlen(name));
    *entry = (struct envfile_entry){.name = arena_keep(arena, buf_take(&label)), .raw = real};
    mounts_put(self->mounts, (struct mount){.kind = MOUNT_BIND,
                                            .source = real,
                                            .target = target,
                                            .read_only = true,
                                            .declared = entry});
    return true;
}

static bool holds(const char *folder, const char *name)
{
    OWNED char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

static bool add_skill(struct skill_mounts *self, const char *path, const char *name,
                      struct err *err)
{
    const char *real = layout_resolve(self->layout, path, err);
    if (!real || !check_holds_no_cli(real, err))
        return false;
    if (++self->skills > SKILLS_MAX) {
        err_usage(err, "there are more than the limit of %d skills", SKILLS_MAX);
        return err_hint(err, "Name the ones that you need.");
    }
    OWNED_FD int folder = layout_open(self->layout, real, 0, err);
    return folder >= 0 && check_no_credentials(folder, ".", real, 0, err) &&
           mount_as(self, real, PATH_SKILLS, name, err);
}

static bool add_instructions(struct skill_mounts *self, const char *path, struct err *err)
{
    const char *real = layout_resolve(self->layout, path, err);
    struct stat info;
    if (!real)
        return false;
    if (!str_ends(real, ".md") || stat(real, &info) < 0 || !S_ISREG(info.st_mode)) {
        err_refuse(err, "to bring in %s, which is not a Markdown file", real);
        return err_hint(err, "Name skills' folders, and files such as CLAUDE.md or AGENTS.md.");
    }
    /* AGENTS.md is no one CLI's. */
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (id != AGENT_CODEX && str_eq(path_name(path), agent_table[id].instructions))
            return mount_as(self, real, PATH_INSTRUCTIONS, agent_table[id].instructions, err);
    self->general = real;
    return mount_as(self, real, PATH_INSTRUCTIONS, agent_table[AGENT_CODEX].instructions, err);
}

/* Only the skills in it go in, so whatever else the folder holds stays out. */
static bool add_collection(struct skill_mounts *self, const char *real, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = layout_open(self->layout, real, 0, err);
    if (folder < 0 || !check_holds_no_cli(real, err) || !dir_list(folder, &names, err))
        return false;
    size_t visible = 0, before = self->skills;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = path_join(real, names.items[i]);
        if (*names.items[i] == '.')
            continue;
        visible++;
        if (holds(path, SKILL_FILE) && !add_skill(self, path, names.items[i], err))
            return false;
    }
    if (!visible || self->skills > before)
        return true;
    err_usage(err, "neither %s nor a folder in it has a " SKILL_FILE, real);
    return err_hint(err, "Name a skill, a folder of skills, or an instruction file.");
}

static bool add_item(struct skill_mounts *self, const char *item, struct err *err)
{
    OWNED char *path = env_absolute(item, NULL);
    const char *real = layout_resolve(self->layout, path, err);
    if (!real)
        return false;
    if (access(real, F_OK) < 0) {
        err_usage(err, "%s does not exist", path);
        return err_hint(err, "Create it, or correct the setting.");
    }
    if (!path_is_dir(real))
        return add_instructions(self, path, err);
    return holds(real, SKILL_FILE) ? add_skill(self, real, path_name(real), err)
                                   : add_collection(self, real, err);
}

bool skills_add(struct layout *layout, struct mounts *mounts, struct err *err)
{
    struct skill_mounts self = {.layout = layout, .mounts = mounts};
    OWNED_STRS struct strs items = {0};
    strs_add_all(&items, &layout->config->skills);
    for (size_t i = 0; i < items.count; i++)
        if (!add_item(&self, items.items[i], err))
            return err_context(err, "%s", setting_rows[SET_SKILLS].name);
    for (enum agent_id id = 0; self.general && id < AGENT_COUNT; id++) {
        OWNED char *target = path_join(PATH_INSTRUCTIONS, agent_table[id].instructions);
        if (!mounts_at(mounts, target) &&
            !mount_as(&self, self.general, PATH_INSTRUCTIONS, agent_table[id].instructions, err))
            return false;
    }
    return true;
}
