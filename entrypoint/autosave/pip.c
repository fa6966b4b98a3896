/* Python distributions outside virtual environments, and pipx's applications. */
#include "entrypoint/autosave/kind.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#define EDITABLE "editable"

/* As PEP 503 has it, so that a new spelling is not a new package. */
static void add_normal_name(struct buf *out, const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!strchr("-_.", *at))
            buf_add_char(out, (char)tolower((unsigned char)*at));
        else if (at == name || !strchr("-_.", at[-1]))
            buf_add_char(out, '-');
    }
}

/* Completes the item from its metadata file. Without one, it is only half installed. */
static void add_described(const char *metadata, struct item item, struct items *packages)
{
    OWNED_BUF struct buf head = {0};
    OWNED_BUF struct buf name = {0};
    struct stanza_field fields[] = {{.name = "Name"}, {.name = "Version"}};
    scan_head(metadata, &head);
    char *at = head.data;
    if (!scan_stanza(&at, fields, COUNT(fields)) || !*fields[0].value)
        return;
    add_normal_name(&name, fields[0].value);
    item.name = name.data;
    item.version = fields[1].value;
    item.dependency = item.dependency || str_eq(item.location, "apt");
    items_add(packages, item);
}

/* direct_url.json (PEP 610), in the form that pip takes. */
static void add_direct_url(struct buf *out, json_t *direct)
{
    const char *vcs = json_text_at(direct, "vcs_info.vcs"), *url = json_text_at(direct, "url");
    if (*vcs)
        buf_addf(out, "%s+%s@%s", vcs, url, json_text_at(direct, "vcs_info.commit_id"));
    else
        buf_add(out, url);
    if (*json_text_at(direct, "subdirectory"))
        buf_addf(out, "#subdirectory=%s", json_text_at(direct, "subdirectory"));
}

static void add_dist_info(const char *path, const char *location, struct items *packages)
{
    OWNED_ARENA struct arena arena = {0};
    OWNED_JSON json_t *direct = scan_json(arena_fmt(&arena, "%s/direct_url.json", path));
    OWNED_BUF struct buf source = {0};
    add_direct_url(&source, direct);
    struct item item = {
        .location = location,
        .source = source.data,
        .detail = json_is_true(json_at(direct, "dir_info.editable")) ? EDITABLE : "",
        .dependency = access(arena_fmt(&arena, "%s/REQUESTED", path), F_OK) < 0,
    };
    add_described(arena_fmt(&arena, "%s/METADATA", path), item, packages);
}

/* `setup.py develop` leaves a file that names the project's folder. */
static void add_egg_link(const char *path, const char *location, struct items *packages)
{
    OWNED_BUF struct buf project = {0};
    OWNED_STRS struct strs found = {0};
    scan_head(path, &project);
    buf_truncate(&project, strcspn(buf_str(&project), "\r\n"));
    if (*buf_str(&project) == '/')
        scan_paths(project.data, "*.egg-info/PKG-INFO", &found);
    struct item item = {.location = location, .source = project.data, .detail = EDITABLE};
    if (found.count)
        add_described(found.items[0], item, packages);
}

static void add_sites(const char *base, const char *pattern, const char *location,
                      struct items *packages)
{
    OWNED_STRS struct strs paths = {0};
    scan_paths(base, pattern, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        /* pip moves what it is replacing aside, under a name that starts with a tilde. */
        if (*path_name(path) == '~')
            continue;
        if (str_ends(path, ".dist-info")) {
            add_dist_info(path, location, packages);
        } else if (str_ends(path, ".egg-link")) {
            add_egg_link(path, location, packages);
        } else if (str_ends(path, ".egg-info")) {
            OWNED char *inner = str_fmt("%s/PKG-INFO", path);
            add_described(access(inner, F_OK) ? path : inner, (struct item){.location = location},
                          packages);
        }
    }
}

/* An item's origin is a JSON list of pip's options that say where it looks. */
static char *options_text(json_t *options)
{
    struct buf text = {0};
    if (json_is_array(options))
        buf_add_json(&text, options, JSON_COMPACT);
    return buf_take(&text);
}

/* From the notes that the image's sandbox_pip.py makes. */
static void read_origins(const struct autosave *autosave, struct items *origins)
{
    OWNED_STRS struct strs notes = {0};
    OWNED_ITEMS struct items noted = {0};
    scan_paths(autosave->root, "var/tmp/sandbox-pip-*.json", &notes);
    for (size_t i = 0; i < notes.count; i++) {
        OWNED_JSON json_t *note = scan_json(notes.items[i]);
        OWNED_STRS struct strs folders = {0};
        OWNED char *origin = options_text(json_at(note, "options"));
        json_to_strs(json_at(note, "installed"), &folders);
        for (size_t k = 0; k < folders.count; k++) {
            OWNED char *metadata = str_fmt("%s/METADATA", folders.items[k]);
            add_described(metadata, (struct item){.origin = origin}, &noted);
        }
    }
    for (size_t i = 0; i < noted.count; i++) {
        struct item item = noted.items[i];
        item.location = item.version;
        items_add(origins, item);
    }
}

static void add_pipx(const char *home, struct items *packages)
{
    OWNED_STRS struct strs paths = {0};
    scan_paths(home, ".local/pipx/venvs/*/pipx_metadata.json", &paths);
    scan_paths(home, ".local/share/pipx/venvs/*/pipx_metadata.json", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        OWNED_JSON json_t *metadata = scan_json(paths.items[i]);
        const char *origin = json_text_at(metadata, "main_package.package_or_url");
        OWNED char *options = options_text(json_at(metadata, "main_package.pip_args"));
        struct item item = {
            .location = "pipx",
            .origin = options,
            .name = json_text_at(metadata, "main_package.package"),
            .version = json_text_at(metadata, "main_package.package_version"),
            .source = strchr(origin, '/') ? origin : "",
        };
        if (*item.name)
            items_add(packages, item);
    }
}

static bool snapshot(const struct autosave *autosave, struct items *packages, struct err *err)
{
    (void)err;
    add_sites(autosave->root, "usr/lib/python3/dist-packages/*", "apt", packages);
    add_sites(autosave->root, "usr/local/lib/python3*/*-packages/*", "system", packages);
    add_sites(autosave->home, ".local/lib/python3*/site-packages/*", "", packages);
    add_pipx(autosave->home, packages);
    return true;
}

static bool is_location(const char *source)
{
    OWNED char *scheme = str_ndup(source, strcspn(source, ":"));
    return *source == '/' ||
           (scan_is_word(scheme, "+") && str_starts(source + strlen(scheme), ":/"));
}

static void add_options(const struct item *item, struct strs *command)
{
    OWNED_JSON json_t *options = json_loads(item->origin, 0, NULL);
    if (!str_eq(item->location, "pipx")) {
        json_to_strs(options, command);
        return;
    }
    OWNED_STRS struct strs words = {0};
    OWNED_BUF struct buf line = {0};
    json_to_strs(options, &words);
    if (!words.count)
        return;
    buf_add_shell_words(&line, words.items);
    strs_addf(command, "--pip-args=%s", line.data);
}

static const char *replay(const struct change *change, struct strs *command)
{
    const struct item *item = change->after;
    if (!scan_is_word(item->name, "-_.") ||
        !(*item->source ? is_location(item->source) : scan_is_word(item->version, ".!+-_")))
        return REPLAY_MALFORMED;
    if (!*item->source && !*item->origin)
        return REPLAY_NO_ORIGIN;
    if (str_eq(item->location, "pipx"))
        strs_split(command, "pipx install", " ");
    else if (str_eq(item->location, "system"))
        strs_split(command, "as_root env PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install", " ");
    else
        strs_split(command, "python3 -m pip install --user", " ");
    add_options(item, command);
    strs_add(command, *item->source && str_eq(item->detail, EDITABLE) ? "--editable" : "--");
    if (*item->source)
        strs_add(command, item->source);
    else
        strs_addf(command, "%s==%s", item->name, item->version);
    return NULL;
}

const struct kind kind_pip = {
    .name = "pip",
    .title = "Python packages",
    .noun = "Python package",
    .snapshot = snapshot,
    .origins = read_origins,
    .replay = replay,
};
