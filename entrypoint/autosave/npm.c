/* Global npm packages: each is a folder, or a link to one, in a prefix's lib/node_modules. */
#include "entrypoint/autosave/kind.h"

#include "protocol/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* npm does not record where a global package came from, but its logs tell. */

#define NPM_DEFAULT_REGISTRY "https://registry.npmjs.org"
#define NPM_REGISTRY "registry "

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
    OWNED_BUF struct buf text = {0};
    if (!is_global_installation(path) || !scan_file(path, SCAN_DATABASE_MAX, &text, ERR_IGNORED))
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
    return strcmp(path_name(*(char *const *)a), path_name(*(char *const *)b));
}

/* Of the packages that a global installation asked for. An origin is NPM_REGISTRY and an address, a
 * URL, or "file:" and a path that starts at the prefix's lib folder. */
static void npm_origins_read(const struct autosave *autosave, struct items *origins)
{
    OWNED_STRS struct strs paths = {0};
    scan_paths(autosave->root, "var/tmp/" LOGS, &paths); /* where the image's npmrc sends them */
    scan_paths(autosave->home, TOOLCHAINS "/npm-cache/_logs/" LOGS, &paths); /* of another Node */
    if (paths.count)
        qsort(paths.items, paths.count, sizeof *paths.items, by_name);
    for (size_t i = 0; i < paths.count; i++)
        add_log(paths.items[i], origins);
}

#define LINKED "linked"
#define PRIVATE "private"
#define SYSTEM "/usr/local"

static void add_package(const char *path, const char *name, const char *location,
                        struct items *packages)
{
    OWNED char *manifest_path = str_fmt("%s/package.json", path);
    OWNED_JSON json_t *manifest = scan_json(manifest_path);
    struct stat info;
    if (lstat(path, &info) < 0 || !(S_ISDIR(info.st_mode) || S_ISLNK(info.st_mode)))
        return;
    OWNED char *target = S_ISLNK(info.st_mode) ? realpath(path, NULL) : NULL;
    const char *published = json_text_at(manifest, "name");
    const char *privacy = json_is_true(json_at(manifest, "private")) ? PRIVATE : "";
    struct item item = {
        .location = location,
        .name = name,
        .version = json_text_at(manifest, "version"),
        .detail = S_ISLNK(info.st_mode) ? LINKED : privacy,
        /* Under an alias, the source is the real name. */
        .source = target ? target : (str_eq(published, name) ? "" : published),
        /* These two come with every Node that nvm installs. */
        .dependency =
            str_starts(location, "nvm") && (str_eq(name, "npm") || str_eq(name, "corepack")),
    };
    items_add(packages, item);
}

static void add_prefix(const char *prefix, const char *location, struct items *packages)
{
    OWNED char *modules = str_fmt("%s/lib/node_modules", prefix);
    OWNED_STRS struct strs paths = {0};
    scan_paths(modules, "[!@]*", &paths);
    scan_paths(modules, "@*/*", &paths);
    for (size_t i = 0; i < paths.count; i++)
        add_package(paths.items[i], paths.items[i] + strlen(modules) + 1, location, packages);
}

static bool snapshot(const struct autosave *autosave, struct items *packages, struct err *err)
{
    (void)err;
    OWNED_ARENA struct arena arena = {0};
    OWNED_STRS struct strs nodes = {0};
    add_prefix(arena_fmt(&arena, "%s/" TOOLCHAINS "/npm", autosave->home), "", packages);
    add_prefix(arena_fmt(&arena, "%s" SYSTEM, autosave->root), SYSTEM, packages);
    scan_paths(autosave->home, TOOLCHAINS "/nvm/versions/node/*", &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        add_prefix(nodes.items[i], arena_fmt(&arena, "nvm %s", path_name(nodes.items[i])),
                   packages);
    return true;
}

/* npm reads anything else as a path, a URL or a GitHub repository. */
static bool is_package_name(const char *name)
{
    const char *slash = strchr(name, '/');
    if (*name != '@' || !slash)
        return scan_is_word(name, "-_.");
    OWNED char *scope = str_ndup(name + 1, (size_t)(slash - name - 1));
    return scan_is_word(scope, "-_.") && scan_is_word(slash + 1, "-_.");
}

static char *locate(const struct item *item)
{
    if (!str_starts(item->origin, "file:"))
        return str_dup(item->origin);
    OWNED char *lib =
        str_starts(item->location, "nvm ")
            ? str_fmt(PATH_TOOLCHAINS "/nvm/versions/node/%s/lib", item->location + strlen("nvm "))
            : str_fmt("%s/lib", *item->location ? item->location : PATH_TOOLCHAINS "/npm");
    char *path = path_join(lib, item->origin + strlen("file:"));
    struct err unresolved;
    char *real = path_resolve(path, NULL, &unresolved);
    if (real)
        free(path);
    return real ? real : path;
}

/* A scope may have a registry of its own. */
static void add_registry_option(const char *registry, const char *name, struct strs *command)
{
    if (str_eq(registry, NPM_DEFAULT_REGISTRY))
        return;
    if (*name == '@')
        strs_addf(command, "--%.*s:registry=%s", (int)strcspn(name, "/"), name, registry);
    else
        strs_addf(command, "--registry=%s", registry);
}

static const char *replay(const struct change *change, struct strs *command)
{
    const struct item *item = change->after;
    bool linked = str_eq(item->detail, LINKED);
    const char *name = *item->source ? item->source : item->name;
    if (linked && *item->source != '/')
        return "its link leads nowhere";
    if (!linked && (!is_package_name(item->name) || !scan_is_word(item->version, ".+-") ||
                    !is_package_name(name)))
        return REPLAY_MALFORMED;
    if (!linked && !*item->origin)
        return REPLAY_NO_ORIGIN;
    strs_split(command,
               str_eq(item->location, SYSTEM) ? "as_root npm install --global --prefix " SYSTEM
                                              : "npm install --global",
               " ");
    bool by_name = !linked && str_starts(item->origin, NPM_REGISTRY);
    if (by_name)
        add_registry_option(item->origin + strlen(NPM_REGISTRY), name, command);
    strs_add(command, "--");
    if (!by_name)
        strs_keep(command, linked ? str_dup(item->source) : locate(item));
    else if (*item->source)
        strs_addf(command, "%s@npm:%s@%s", item->name, item->source, item->version);
    else
        strs_addf(command, "%s@%s", item->name, item->version);
    return NULL;
}

const struct kind kind_npm = {
    .name = "npm",
    .title = "Global npm packages",
    .noun = "npm package",
    .snapshot = snapshot,
    .origins = npm_origins_read,
    .replay = replay,
};
