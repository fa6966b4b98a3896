#include "entrypoint/autosave/npm_origins.h"

#include "entrypoint/autosave/scan.h"

#include <stdlib.h>
#include <string.h>

#define LOGS "*-debug-0.log"
#define PLACED " silly placeDep ROOT "
#define WANTED " for:  want: "

static bool is_global_installation(const char *path)
{
    OWNED_BUF struct buf head = {0};
    scan_head(path, &head);
    char *words = head.len ? strstr(head.data, " verbose argv ") : NULL;
    if (!words)
        return false;
    words[strcspn(words, "\n")] = '\0';
    return (strstr(words, "\"--global\"") || strstr(words, "\"--location\" \"global\"")) &&
           !strstr(words, "\"--dry-run\"");
}

/* The address before the package's name in a request for its versions; NULL if there was none. */
static char *find_registry(const char *log, const char *name)
{
    size_t scope = strcspn(name, "/");
    OWNED char *ending = name[scope] ? str_fmt("/%.*s%%2f%s ", (int)scope, name, name + scope + 1)
                                     : str_fmt("/%s ", name);
    for (const char *end = log; (end = strstr(end, ending)); end++) {
        const char *start = end;
        while (start > log && !strchr(" \n", start[-1]))
            start--;
        if (str_starts(start, "http"))
            return str_fmt(NPM_REGISTRY "%.*s", (int)(end - start), start);
    }
    return NULL;
}

/* wanted is a version or range, an alias "npm:NAME@RANGE", or a location. */
static char *origin_of(const char *log, const char *name, const char *wanted)
{
    if (str_starts(wanted, "npm:") && wanted[4]) {
        OWNED char *real = str_ndup(wanted + 4, 1 + strcspn(wanted + 5, "@"));
        return find_registry(log, real);
    }
    return strpbrk(wanted, ":/") ? str_dup(wanted) : find_registry(log, name);
}

static void add_log(const char *path, struct items *origins)
{
    struct err unread;
    OWNED_BUF struct buf text = {0};
    if (!is_global_installation(path) || !scan_file(path, SCAN_DATABASE_MAX, &text, &unread))
        return;
    const char *log = buf_str(&text);
    if (!strstr(log, " verbose exit 0\n"))
        return;
    for (const char *at = log; (at = strstr(at, PLACED));) {
        at += strlen(PLACED);
        OWNED char *line = str_ndup(at, strcspn(at, "\n"));
        OWNED char *package = str_ndup(line, strcspn(line, " "));
        const char *wanted = strstr(line, WANTED), *version = strrchr(package, '@');
        if (!wanted || !version)
            continue;
        OWNED char *name = str_ndup(package, (size_t)(version - package));
        OWNED char *origin = origin_of(log, name, wanted + strlen(WANTED));
        items_add(origins, (struct item){.name = name, .location = version + 1, .origin = origin});
    }
}

/* A log's name starts with its time. */
static int by_name(const void *a, const void *b)
{
    return strcmp(scan_basename(*(char *const *)a), scan_basename(*(char *const *)b));
}

void npm_origins_read(const struct autosave *autosave, struct items *origins)
{
    OWNED_STRS struct strs paths = {0};
    scan_paths(autosave->root, "var/tmp/" LOGS, &paths); /* where the image's npmrc sends them */
    scan_paths(autosave->home, TOOLCHAINS "/npm-cache/_logs/" LOGS, &paths); /* of another Node */
    if (paths.count)
        qsort(paths.items, paths.count, sizeof *paths.items, by_name);
    for (size_t i = 0; i < paths.count; i++)
        add_log(paths.items[i], origins);
}
