#include "identity/offer.h"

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

void source_open(struct source *source, const struct layout *layout, enum llm_id id)
{
    OWNED_STRS struct strs chosen = {0};
    setting_list(&layout->settings, SET_LLM, &chosen);
    *source = (struct source){.layout = layout, .id = id, .choice = llm_choice(&chosen, id)};
    if (source->choice == LLM_OFF)
        return;
    struct places *places = &source->places;
    OWNED char *folder = llm_host_folder(id);
    OWNED char *keychain = keychain_file();
    places->has_keychain = PLATFORM_IS_MACOS || access(keychain, F_OK) == 0;
    providers[id]->list_places(folder, places);
    for (size_t i = 0; i < COUNT(places->items); i++)
        if (places->items[i].only_if_named && source->choice != LLM_NAMED)
            places->items[i] = (struct place){0};
}

void source_free(struct source *source)
{
    pool_free(&source->places.pool);
}

static void add_file_mark(struct buf *out, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        buf_addf(out, "%llx %llx %llx.%lx", (unsigned long long)info.st_ino,
                 (unsigned long long)info.st_size,
                 (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                 (unsigned long)PLATFORM_CHANGED(&info).tv_nsec);
    buf_add_char(out, ',');
}

struct marks source_marks(const struct source *source)
{
    OWNED_BUF struct buf where = {0};
    OWNED_BUF struct buf variables = {0};
    OWNED_BUF struct buf files = {0};
    buf_add_char(&where, (char)('0' + source->choice));
    for (size_t i = 0; i < COUNT(source->places.items); i++) {
        const struct place *place = &source->places.items[i];
        OWNED char *keychain = place->service ? keychain_file() : NULL;
        if (place->file || keychain) {
            buf_add(&where, keychain ? place->service : place->file);
            add_file_mark(&files, keychain ? keychain : place->file);
        } else if (place->variable) {
            buf_add(&variables, env_text(place->variable));
            buf_add_char(&variables, '\n');
        }
    }
    struct marks marks = {.where = state_key(buf_str(&where))};
    if (variables.len)
        marks.variables = state_key(variables.data);
    (void)snprintf(marks.files, sizeof marks.files, "%s", buf_str(&files));
    return marks;
}
