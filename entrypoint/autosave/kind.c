/* The table of kinds, their snapshots and differences, and readers for their stores. */
#include "entrypoint/autosave/kind.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STORED_FIELDS = ITEM_FIELDS - 1 /* the origin is looked up anew at each save */
};

void items_add(struct items *list, struct item item)
{
    if (list->count == ITEMS_MAX) {
        list->overflowed = true;
        return;
    }
    for (size_t i = 0; i < ITEM_FIELDS; i++) {
        const char *field = item.fields[i];
        item.fields[i] = field && *field ? arena_keep(&list->strings, str_dup(field)) : "";
    }
    /* Doubles whenever the count is a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = mem_resize(list->items, 2 * list->count + 1, sizeof item);
    item.order = list->count;
    list->items[list->count++] = item;
}

static int by_identity(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int locations = strcmp(a->location, b->location);
    return locations ? locations : strcmp(a->name, b->name);
}

static int by_identity_and_order(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int identity = by_identity(a, b);
    return identity ? identity : (a->order > b->order) - (a->order < b->order);
}

void items_sort_unique(struct items *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, by_identity_and_order);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct item *item = &list->items[i];
        if (!item->absent && (i + 1 == list->count || by_identity(item, item + 1) != 0))
            list->items[kept++] = *item;
    }
    list->count = kept;
}

struct item *items_find(const struct items *sorted, const char *location, const char *name)
{
    struct item key = {.location = location, .name = name};
    return sorted->count ? bsearch(&key, sorted->items, sorted->count, sizeof key, by_identity)
                         : NULL;
}

void items_free(struct items *list)
{
    free(list->items);
    arena_free(&list->strings);
    *list = (struct items){0};
}

/* Each item is a letter, then its fields with a NUL after each. */
void items_encode(const struct items *list, struct buf *out)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct item *item = &list->items[i];
        buf_add_char(out, item->dependency ? 'd' : 'a');
        for (size_t field = 0; field < STORED_FIELDS; field++)
            buf_add_bytes(out, item->fields[field], strlen(item->fields[field]) + 1);
    }
}

bool items_decode(const struct buf *encoded, struct items *list)
{
    size_t at = 0;
    while (at < encoded->len) {
        struct item item = {.dependency = encoded->data[at++] == 'd'};
        for (size_t field = 0; field < STORED_FIELDS; field++) {
            if (at >= encoded->len)
                return false;
            item.fields[field] = encoded->data + at;
            at += strlen(item.fields[field]) + 1;
        }
        items_add(list, item);
    }
    items_sort_unique(list);
    return at == encoded->len;
}

/* The fingerprint speaks for the text, which a snapshot may have had no room for. */
static bool differ(const struct item *a, const struct item *b)
{
    return a->dependency != b->dependency || !str_eq(a->version, b->version) ||
           !str_eq(a->detail, b->detail) || !str_eq(a->source, b->source) ||
           !str_eq(a->fingerprint, b->fingerprint);
}

void changes_find(struct changes *changes)
{
    const struct items *before = &changes->before, *after = &changes->after;
    changes->items = mem_resize(NULL, before->count + after->count + 1, sizeof *changes->items);
    for (size_t was = 0, now = 0; was < before->count || now < after->count;) {
        int order = was == before->count  ? 1
                    : now == after->count ? -1
                                          : by_identity(&before->items[was], &after->items[now]);
        struct change change = {
            .before = order <= 0 ? &before->items[was++] : NULL,
            .after = order >= 0 ? &after->items[now++] : NULL,
        };
        if (order != 0 || differ(change.before, change.after))
            changes->items[changes->count++] = change;
    }
}

const struct item *change_subject(const struct change *change)
{
    return change->after ? change->after : change->before;
}

void changes_free(struct changes *changes)
{
    free(changes->items);
    items_free(&changes->before);
    items_free(&changes->after);
    *changes = (struct changes){0};
}

const struct kind *const kinds[] = {
    &kind_apt, &kind_pip, &kind_npm, &kind_cargo, &kind_bin, &kind_variables,
};
const size_t kind_count = COUNT(kinds);

bool kind_snapshot(const struct kind *kind, const struct autosave *autosave, struct items *items,
                   struct err *err)
{
    if (!kind->snapshot(autosave, items, err))
        return false;
    items_sort_unique(items);
    return !items->overflowed || err_set(err, "there are more than %d", ITEMS_MAX);
}

void kind_find_origins(const struct kind *kind, const struct autosave *autosave,
                       struct changes *changes)
{
    OWNED_ITEMS struct items origins = {0};
    if (!kind->origins || !changes->count)
        return;
    kind->origins(autosave, &origins);
    items_sort_unique(&origins);
    for (size_t i = 0; i < changes->count; i++) {
        struct item *item = changes->items[i].after;
        const struct item *found = item ? items_find(&origins, item->version, item->name) : NULL;
        if (found && !*item->origin)
            item->origin = arena_fmt(&changes->after.strings, "%s", found->origin);
    }
}

void scan_paths(const char *base, const char *pattern, struct strs *paths)
{
    OWNED_BUF struct buf whole = {0};
    for (; *base; base++)
        buf_addf(&whole, "%s%c", strchr("\\*?[", *base) ? "\\" : "", *base);
    buf_addf(&whole, "/%s", pattern);
    glob_t found = {0};
    (void)glob(whole.data, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strs_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

/* The type is checked first, because merely opening a FIFO or a device has effects. */
static int open_regular(const char *path, struct stat *info)
{
    if (stat(path, info) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(info->st_mode) ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
}

bool scan_file(const char *path, size_t limit, struct buf *out, struct err *err)
{
    struct stat info;
    OWNED_FD int file = open_regular(path, &info);
    if (file < 0 && errno == EINVAL)
        return err_set(err, "%s is not a regular file", path);
    if (file < 0)
        return errno == ENOENT || errno == ENOTDIR || err_sys(err, "cannot open %s", path);
    if ((size_t)info.st_size > limit)
        return err_set(err, "%s is larger than the limit of %zu bytes", path, limit);
    out->cap = limit;
    return fd_read_all(file, out) || err_sys(err, "cannot read %s", path);
}

void scan_head(const char *path, struct buf *out)
{
    struct stat info;
    char head[4096];
    OWNED_FD int file = open_regular(path, &info);
    ssize_t got = file < 0 ? 0 : read(file, head, sizeof head);
    if (got > 0)
        buf_add_bytes(out, head, (size_t)got);
}

json_t *scan_json(const char *path)
{
    OWNED_BUF struct buf text = {0};
    return scan_file(path, SCAN_JSON_MAX, &text, ERR_IGNORED) ? json_from_buf(&text) : NULL;
}

static char *cut_line(char **cursor)
{
    char *line = *cursor, *end = strchrnul(line, '\n');
    *cursor = *end ? end + 1 : end;
    if (end > line && end[-1] == '\r')
        end--;
    *end = '\0';
    return line;
}

bool scan_stanza(char **cursor, struct stanza_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fields[i].value = "";
    if (!*cursor)
        return false;
    *cursor += strspn(*cursor, "\r\n");
    if (!**cursor)
        return false;
    for (char *line; *(line = cut_line(cursor));) {
        char *colon = *line == ' ' ? NULL : strchr(line, ':');
        if (!colon)
            continue;
        *colon++ = '\0';
        for (size_t i = 0; i < count; i++)
            if (!*fields[i].value && strcasecmp(line, fields[i].name) == 0)
                fields[i].value = colon + strspn(colon, " \t");
    }
    return true;
}

bool scan_is_word(const char *text, const char *others)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == text || !strchr(others, *at)))
            return false;
    return *text != '\0';
}
