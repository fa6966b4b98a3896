/* What `cargo install` records in .crates2.json. */
#include "entrypoint/autosave/kind.h"

#include <string.h>

/* Cargo gives its default registry this identity, whichever mirror or protocol serves it. */
#define DEFAULT_REGISTRY "registry+https://github.com/rust-lang/"

/* As cargo's own options, none of which holds a space. */
static char *feature_options(json_t *install)
{
    OWNED_STRS struct strs options = {0};
    json_t *features = json_at(install, "features");
    if (json_is_true(json_at(install, "all_features")))
        strs_add(&options, "--all-features");
    if (json_is_true(json_at(install, "no_default_features")))
        strs_add(&options, "--no-default-features");
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *feature = json_string_value(json_array_get(features, i));
        if (feature && *feature && !strchr(feature, ' '))
            strs_addf(&options, "--features=%s", feature);
    }
    return strs_join(&options, " ");
}

/* The key reads "NAME VERSION (SOURCE)". */
static void add_install(const char *key, json_t *install, const char *location,
                        struct items *crates)
{
    OWNED char *name = str_dup(key);
    char *version = strchr(name, ' '), *source = version ? strstr(version + 1, " (") : NULL;
    if (!source || !str_ends(source, ")"))
        return;
    source[strlen(source) - 1] = '\0';
    *source = *version = '\0';
    source += 2;
    OWNED char *options = feature_options(install);
    items_add(crates, (struct item){
                          .location = location,
                          .name = name,
                          .version = version + 1,
                          .detail = options,
                          .source = str_starts(source, DEFAULT_REGISTRY) ? "" : source,
                      });
}

static bool add_root(const char *home, const char *root, const char *location, struct items *crates,
                     struct err *err)
{
    OWNED char *path = str_fmt("%s/%s/.crates2.json", home, root);
    OWNED_BUF struct buf text = {0};
    if (!scan_file(path, SCAN_JSON_MAX, &text, err))
        return false;
    OWNED_JSON json_t *database = json_from_buf(&text);
    json_t *installs = json_at(database, "installs"), *install;
    if (text.len && !json_is_object(installs))
        return err_set(err, "%s is damaged", path);
    const char *key;
    json_object_foreach (installs, key, install)
        add_install(key, install, location, crates);
    return true;
}

static bool snapshot(const struct autosave *autosave, struct items *crates, struct err *err)
{
    return add_root(autosave->home, TOOLCHAINS "/cargo", "", crates, err) &&
           add_root(autosave->home, ".cargo", "~/.cargo", crates, err) &&
           add_root(autosave->home, ".local", "~/.local", crates, err);
}

static const char *replay(const struct change *change, struct strs *command)
{
    const struct item *item = change->after;
    const char *source = item->source, *url = source + strcspn(source, "+");
    url += *url == '+';
    if (!scan_is_word(item->name, "-_") || !scan_is_word(item->version, ".+-"))
        return REPLAY_MALFORMED;
    strs_split(command, "cargo install", " ");
    strs_split(command, item->detail, " ");
    if (str_starts(source, "path+file://")) {
        OWNED_BUF struct buf path = {0};
        url += strlen("file://");
        (void)url_decode(url, strlen(url), &path);
        strs_addf(command, "--path=%s", buf_str(&path));
        return NULL;
    }
    if (str_starts(source, "git+")) {
        strs_addf(command, "--git=%.*s", (int)strcspn(url, "?#"), url);
        if (strchr(url, '#'))
            strs_addf(command, "--rev=%s", strrchr(url, '#') + 1);
    } else {
        if (*source)
            strs_addf(command, "--index=%s", str_starts(source, "registry+") ? url : source);
        strs_addf(command, "--version=%s", item->version);
    }
    strs_add(command, "--");
    strs_add(command, item->name);
    return NULL;
}

const struct kind kind_cargo = {
    .name = "cargo",
    .title = "Cargo installs",
    .noun = "crate",
    .snapshot = snapshot,
    .replay = replay,
};
