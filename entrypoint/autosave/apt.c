/* dpkg's status file and journal say what is installed; apt's extended_states says why, and the
 * notes of image/root/usr/local/lib/sandbox/note-apt-origins say from where. */
#include "entrypoint/autosave/kind.h"

#include <string.h>

#define HELD "held"
#define FROM_IMAGE "image" /* one of the sources that it came with */

static void add_stanzas(struct buf *text, struct items *packages)
{
    struct stanza_field fields[] = {
        {.name = "Package"}, {.name = "Architecture"}, {.name = "Version"}, {.name = "Status"}};
    for (char *at = text->data; scan_stanza(&at, fields, COUNT(fields));) {
        const char *status = fields[3].value, *state = strrchr(status, ' ');
        if (!*fields[0].value || !state)
            continue;
        state++;
        bool whole = str_eq(state, "installed") || str_starts(state, "triggers-");
        const char *hold = str_starts(status, "hold ") ? HELD : "";
        items_add(packages,
                  (struct item){
                      .name = fields[0].value,
                      .location = fields[1].value,
                      .version = fields[2].value,
                      .detail = whole ? hold : state,
                      .absent = str_eq(state, "not-installed") || str_eq(state, "config-files"),
                  });
    }
}

static bool read_whole(const char *path, struct buf *text, struct err *err)
{
    if (!scan_file(path, SCAN_DATABASE_MAX, text, err))
        return false;
    if (text->len && (strlen(text->data) != text->len || text->data[text->len - 1] != '\n'))
        return err_set(err, "%s is damaged", path);
    return true;
}

/* The native architecture is that of dpkg itself. Only a foreign one is kept as a location. */
static void add_by_architecture(const struct items *listed, struct items *packages,
                                const char **native)
{
    for (size_t i = 0; i < listed->count; i++)
        if (str_eq(listed->items[i].name, "dpkg") && !listed->items[i].absent)
            *native = listed->items[i].location;
    for (size_t i = 0; i < listed->count; i++) {
        struct item item = listed->items[i];
        if (str_eq(item.location, *native) || str_eq(item.location, "all"))
            item.location = "";
        items_add(packages, item);
    }
    packages->overflowed = listed->overflowed;
    items_sort_unique(packages);
}

static bool mark_dependencies(const char *root, const char *native, struct items *packages,
                              struct err *err)
{
    OWNED char *path = str_fmt("%s/var/lib/apt/extended_states", root);
    OWNED_BUF struct buf text = {0};
    if (!read_whole(path, &text, err))
        return false;
    struct stanza_field fields[] = {
        {.name = "Package"}, {.name = "Architecture"}, {.name = "Auto-Installed"}};
    for (char *at = text.data; scan_stanza(&at, fields, COUNT(fields));) {
        const char *location = str_eq(fields[1].value, native) ? "" : fields[1].value;
        struct item *item = items_find(packages, location, fields[0].value);
        if (item)
            item->dependency = str_eq(fields[2].value, "1");
    }
    return true;
}

static void read_origins(const struct autosave *autosave, struct items *origins)
{
    struct err unread; /* they are then unknown */
    OWNED char *path = str_fmt("%s/var/log/apt/sandbox-origins", autosave->root);
    OWNED_BUF struct buf text = {0};
    struct stanza_field fields[] = {{.name = "Package"}, {.name = "Version"}, {.name = "Origin"}};
    if (!scan_file(path, SCAN_DATABASE_MAX, &text, &unread))
        return;
    for (char *at = text.data; scan_stanza(&at, fields, COUNT(fields));)
        items_add(origins, (struct item){.name = fields[0].value,
                                         .location = fields[1].value,
                                         .origin = fields[2].value});
}

static bool snapshot(const struct autosave *autosave, struct items *packages, struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_ITEMS struct items listed = {0};
    strs_addf(&paths, "%s/var/lib/dpkg/status", autosave->root);
    scan_paths(autosave->root, "var/lib/dpkg/updates/[0-9]*", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        OWNED_BUF struct buf text = {0};
        if (!read_whole(paths.items[i], &text, err))
            return false;
        add_stanzas(&text, &listed);
        if (!listed.count)
            return err_set(err, "%s lists no package", paths.items[i]);
    }
    const char *native = "";
    add_by_architecture(&listed, packages, &native);
    return mark_dependencies(autosave->root, native, packages, err);
}

static const char *replay(const struct change *change, struct strs *command)
{
    const struct item *item = change->after;
    bool held = str_eq(item->detail, HELD);
    if (change->before && !change->before->dependency && !held)
        return "it was there at the start, and apt picks the version";
    /* To apt, a final "-" means "remove". */
    if (!scan_is_word(item->name, "+.-") || str_ends(item->name, "-") ||
        (*item->location && (!scan_is_word(item->location, "-") || str_ends(item->location, "-"))))
        return REPLAY_MALFORMED;
    OWNED char *name = str_fmt("%s%s%s", item->name, *item->location ? ":" : "", item->location);
    bool is_from_image = str_eq(item->origin, FROM_IMAGE) ||
                         (change->before && str_eq(change->before->version, item->version));
    if (!is_from_image && !*item->origin)
        return REPLAY_NO_ORIGIN;
    bool is_file = !is_from_image && *item->origin == '/';
    if (!is_from_image && !is_file) {
        strs_add(command, "apt_from");
        strs_add(command, item->origin);
    }
    strs_add(command, held ? "apt_hold" : "apt_install");
    if (held || !is_file)
        strs_add(command, name);
    if (is_file)
        strs_add(command, item->origin);
    return NULL;
}

const struct kind kind_apt = {
    .name = "dpkg",
    .title = "apt packages",
    .noun = "apt package",
    .snapshot = snapshot,
    .origins = read_origins,
    .replay = replay,
    /* Without Pattern-Only, a name that apt does not know is tried as a regular expression. */
    .preamble =
        "apt_install() {\n"
        "    as_root env DEBIAN_FRONTEND=noninteractive \\\n"
        "        apt-get install -y -o APT::Cmd::Pattern-Only=true -- \"$1\"\n"
        "}\n"
        "apt_hold() { apt_install \"${2:-$1}\" && as_root apt-mark hold -- \"$1\"; }\n"
        "apt_from() {\n"
        "    if apt-cache madison \"$3\" | grep -qF \"| $1 \"; then shift && \"$@\"; else\n"
        "        echo \"replay: $3 came from $1; add that to apt's sources\" >&2 && false\n"
        "    fi\n"
        "}\n"
        "as_root apt-get update || echo 'replay: going on with the old package lists' >&2\n",
};
