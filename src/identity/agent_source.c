#include "identity/agent_credential.h"

#include "base/path.h"
#include "base/platform.h"
#include "mounts/skills.h"
#include "os/env.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char *keychain_file(void)
{
    return path_join(env_home(), "Library/Keychains/login.keychain-db");
}

void agent_source_open(struct agent_source *source, const struct layout *layout, enum agent_id id)
{
    OWNED_STRS struct strs chosen = {0};
    setting_list(&layout->settings, SET_LLM, &chosen);
    *source =
        (struct agent_source){.layout = layout, .id = id, .choice = agent_choice(&chosen, id)};
    if (source->choice == AGENT_OFF)
        return;
    struct auth_locations *locations = &source->locations;
    OWNED char *folder = agent_host_folder(id);
    OWNED char *keychain = keychain_file();
    locations->has_keychain = PLATFORM_IS_MACOS || access(keychain, F_OK) == 0;
    providers[id]->list_locations(folder, locations);
    for (size_t i = 0; i < COUNT(locations->items); i++)
        if (locations->items[i].only_if_named && source->choice != AGENT_EXPLICIT)
            locations->items[i] = (struct auth_location){0};
}

void agent_source_free(struct agent_source *source)
{
    pool_free(&source->locations.pool);
}

static void add_file_fingerprint(struct buf *out, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        buf_addf(out, "%llx %llx %llx.%lx", (unsigned long long)info.st_ino,
                 (unsigned long long)info.st_size,
                 (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                 (unsigned long)PLATFORM_CHANGED(&info).tv_nsec);
    buf_add_char(out, ',');
}

struct agent_fingerprint agent_source_fingerprint(const struct agent_source *source)
{
    OWNED_BUF struct buf where = {0};
    OWNED_BUF struct buf variables = {0};
    OWNED_BUF struct buf files = {0};
    buf_add_char(&where, (char)('0' + source->choice));
    for (size_t i = 0; i < COUNT(source->locations.items); i++) {
        const struct auth_location *location = &source->locations.items[i];
        OWNED char *keychain = location->service ? keychain_file() : NULL;
        if (location->file || keychain) {
            buf_add(&where, keychain ? location->service : location->file);
            add_file_fingerprint(&files, keychain ? keychain : location->file);
        } else if (location->variable) {
            buf_add(&variables, env_text(location->variable));
            buf_add_char(&variables, '\n');
        }
    }
    struct agent_fingerprint fingerprint = {.where = state_key(buf_str(&where))};
    if (variables.len)
        fingerprint.variables = state_key(variables.data);
    (void)snprintf(fingerprint.files, sizeof fingerprint.files, "%s", buf_str(&files));
    return fingerprint;
}
