/* Gathers the user's settings for a set-up, and notices when one has changed. */
#include "dotfiles/internal.h"

#include "identity/identity.h"
#include "protocol/paths.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCALTIME "/etc/localtime"
#define NOTES_KIND "dotfiles"

enum {
    WATCHED_MAX = 100,
    GROUPS_MAX = 256,
    ZONE_FILE_MAX = 1 << 20,
};

static char *watched_entry(const char *path)
{
    struct stat info = {0};
    (void)stat(path, &info);
    return str_fmt("%llu.%lld.%ld %s", (unsigned long long)info.st_ino,
                   (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec,
                   path);
}

void watched_add(struct strs *watched, const char *path)
{
    if (watched->count < WATCHED_MAX)
        strs_keep(watched, watched_entry(path));
}

bool watched_are_unchanged(const struct strs *watched)
{
    for (size_t i = 0; i < watched->count; i++) {
        const char *space = strchr(watched->items[i], ' ');
        OWNED char *now = space ? watched_entry(space + 1) : NULL;
        if (!str_eq(now, watched->items[i]))
            return false;
    }
    return true;
}

static void add_groups(struct buf *fields)
{
    gid_t groups[GROUPS_MAX];
    for (int count = getgroups(GROUPS_MAX, groups); count-- > 0;)
        if (groups[count] != getgid())
            field_add_count(fields, "group", groups[count]);
}

void host_settings_describe(struct buf *out)
{
    static const char *const variables[] = {"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM",
                                            "GIT_CONFIG_NOSYSTEM"};
    for (size_t i = 0; i < COUNT(variables); i++)
        field_add(out, variables[i], env_text(variables[i]));
    add_groups(out);
}

/* The file is a link that has the zone's name. A copy has only its rule, as its last line. */
static void add_time_zone(const struct config *config, struct host_settings *settings)
{
    OWNED_STRS struct strs allowed = {0};
    OWNED_BUF struct buf zone = BUF_CAPPED(ZONE_FILE_MAX);
    char link[PATH_MAX] = "";
    env_forward_allowed(&config->env_allowlist, (char *[]){"TZ=", NULL}, &allowed);
    watched_add(&settings->watched, LOCALTIME);
    if (!allowed.count || !file_read(LOCALTIME, &zone, ERR_IGNORED))
        return;
    const char *name =
        readlink(LOCALTIME, link, sizeof link - 1) > 0 ? strstr(link, "zoneinfo/") : NULL;
    if (name)
        field_add(&settings->fields, "time_zone", name + strlen("zoneinfo/"));
    size_t start = zone.len && zone.data[zone.len - 1] == '\n' ? zone.len - 1 : 0;
    buf_truncate(&zone, start);
    while (start && zone.data[start - 1] != '\n')
        start--;
    if (start)
        field_add(&settings->fields, "time_rule", zone.data + start);
}

static void add_binds(const struct mount_plan *plan, struct git_scope *scope, struct buf *fields)
{
    for (size_t i = 0; i < plan->mounts.count && plan->mounts.items[i].declared; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->kind != MOUNT_BIND || path_below(PATH_AGENT_FILES, mount->target))
            continue;
        strs_add(&scope->sources, mount->source);
        strs_add(&scope->targets, mount->target);
        if (!mount->read_only)
            field_add(fields, "writable_bind", mount->target);
    }
    strs_add_all(&scope->repositories, &plan->scan.repositories);
    strs_add_all(&scope->repositories, &plan->scan.project_repositories);
}

/* Once for each state of the files, and not at every start. */
static void print_notes(const struct sandbox *sandbox, const struct strs *notes)
{
    OWNED_JSON json_t *before = NULL;
    OWNED char *all = strs_join(notes, "\n");
    struct digest digest = digest_text(all);
    if (!notes->count || (state_load(NOTES_KIND, sandbox->names.login, &before, ERR_IGNORED) &&
                          str_eq(json_text_at(before, "notes"), digest.hex)))
        return;
    for (size_t i = 0; i < notes->count; i++)
        log_note("%s", notes->items[i]);
    OWNED_JSON json_t *after = json_pack("{s:s}", "notes", digest.hex);
    (void)state_save(NOTES_KIND, sandbox->names.login, after, ERR_IGNORED);
}

bool host_settings_read(const struct sandbox *sandbox, const struct mount_plan *plan,
                        const char *repository, struct host_settings *settings, struct err *err)
{
    const struct layout *layout = &sandbox->layout;
    struct git_scope scope = {layout, sandbox->pin.account.login, .is_scratch = repository != NULL};
    OWNED_STRS struct strs identities = {0};
    OWNED_STRS struct strs notes = {0};
    if (repository) {
        strs_add(&scope.sources, repository);
        strs_add(&scope.targets, PATH_PROJECT);
        strs_add(&scope.repositories, repository);
    } else {
        add_binds(plan, &scope, &settings->fields);
        add_groups(&settings->fields);
    }
    git_settings_read(&scope, settings, &identities);
    strs_free(&scope.sources);
    strs_free(&scope.targets);
    strs_free(&scope.repositories);
    add_time_zone(layout->config, settings);
    OWNED char *own = identity_git_email(layout->config, &sandbox->pin, sandbox->names.login);
    while (strs_has(&identities, own))
        strs_remove(&identities, own);
    if (!dotfiles_pack(layout, &identities, settings, &notes, err))
        return false;
    print_notes(sandbox, &notes);
    return true;
}

void host_settings_free(struct host_settings *settings)
{
    buf_free(&settings->fields);
    buf_free(&settings->dotfiles);
    strs_free(&settings->watched);
}
