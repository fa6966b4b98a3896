/* The shims of node, python and other tools: each runs the version that the folder names. */
#include "entrypoint/shim/shim.h"

#include "entrypoint/run/blocking.h"
#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"
#include "protocol/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MISE_SHIMS PATH_TOOLCHAINS "/mise/shims"
/* For each tool and set of version files: their digest, and then the folders that mise gave. */
#define RESOLVED PATH_TOOL_SHIMS "/.resolved"

#define NODE_INSTALLS "/installs/node/"
#define NODE_PRELOAD "--require " PATH_SCRIPTS "/node-proxy.cjs"

enum {
    OUTPUT_MAX = 64 << 10
};

/* PATH with our shims' folder replaced by `folders`, and without mise's shims. */
static char *path_with(const char *folders)
{
    OWNED_STRS struct strs before = {0};
    OWNED_STRS struct strs after = {0};
    strs_split(&before, getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin", ":");
    for (size_t i = 0; i < before.count; i++) {
        if (str_eq(before.items[i], PATH_TOOL_SHIMS))
            strs_split(&after, folders, ":\n");
        else if (*folders || !str_eq(before.items[i], MISE_SHIMS))
            strs_add(&after, before.items[i]);
    }
    return strs_join(&after, ":");
}

/* The command's stdin and stdout are not the installer's. */
static bool run_installer(const char *const *argv, struct buf *output)
{
    int ends[2], status = 1;
    if (!fd_pipe(ends))
        return false;
    pid_t child = fork();
    if (child == 0) {
        OWNED char *path = path_with("");
        if (setenv("PATH", path, 1) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0 &&
            fd_to_null(STDIN_FILENO))
            execvp(argv[0], (char *const *)argv);
        _exit(STATUS_NOT_FOUND);
    }
    fd_close(&ends[1]);
    bool was_read = fd_read_all(ends[0], output);
    fd_close(&ends[0]);
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return was_read && status == 0;
}

static bool all_exist(const char *folders)
{
    OWNED_STRS struct strs each = {0};
    strs_split(&each, folders, "\n");
    for (size_t i = 0; i < each.count; i++)
        if (!path_is_dir(each.items[i]))
            return false;
    return true;
}

/* The folders of the tool's commands, a line each; "" if the files name no version; or NULL. */
static char *resolve(const char *wanted, const struct strs *files)
{
    OWNED_BUF struct buf cache_key = {0};
    OWNED_BUF struct buf cached = BUF_CAPPED(OUTPUT_MAX);
    buf_add(&cache_key, wanted);
    for (size_t i = 0; i < files->count; i += 2)
        buf_addf(&cache_key, "\n%s", files->items[i]);
    for (char **variable = environ; *variable; variable++)
        if (str_starts(*variable, "MISE_"))
            buf_addf(&cache_key, "\n%s", *variable);
    OWNED char *texts = strs_join(files, "\n");
    struct digest name = digest_buf(&cache_key), content = digest_text(texts);
    size_t head = strlen(content.hex);
    OWNED_FD int cache = dir_make(RESOLVED, 0755, ERR_IGNORED);
    if (cache >= 0 && file_read_beneath(cache, name.hex, &cached, ERR_IGNORED) &&
        str_starts(buf_str(&cached), content.hex) && all_exist(cached.data + head))
        return str_dup(cached.data + head);
    buf_truncate(&cached, 0);
    buf_add(&cached, content.hex);
    if (!run_installer((const char *const[]){"sh", PATH_SCRIPTS "/install-tool", wanted, NULL},
                       &cached))
        return NULL;
    if (cache >= 0)
        (void)file_publish(cache, name.hex, &cached, 0644, ERR_IGNORED);
    return str_dup(cached.data + head);
}

/* A program that was installed for the whole sandbox, such as an agent's CLI, is not the
 * repository's, and may not run on its old Node. A package manager has to. */
static bool is_global_script(const char *path)
{
    static const char *const managers[] = {"/npm/bin/np", "/pnpm", "/yarn", "/corepack"};
    OWNED char *real = path && *path == '/' ? realpath(path, NULL) : NULL;
    if (!real || !(path_below(PATH_TOOLCHAINS "/npm", real) || path_below("/usr", real)))
        return false;
    for (size_t i = 0; i < COUNT(managers); i++)
        if (strstr(real, managers[i]))
            return false;
    return true;
}

/* Its children get that version too, wherever they run. */
static char *enter(const char *folders, const char *command)
{
    OWNED char *with_shims = str_fmt("%s\n" PATH_TOOL_SHIMS, folders);
    OWNED char *path = path_with(with_shims);
    OWNED_STRS struct strs each = {0};
    strs_split(&each, folders, "\n");
    OWNED char *own = strs_join(&each, ":");
    char *found = blocking_find_program(own, command);
    if (found)
        setenv("PATH", path, 1);
    return found;
}

static _Noreturn void fail_to_install(const struct tool *tool, const struct strs *files)
{
    struct err err;
    if (files->count) {
        err_set(&err, "cannot install the %s that %s asks for", tool->name, files->items[0]);
        err_hint(&err,
                 "Correct the version, or allow the download. With MISE_DISABLE_TOOLS=%s in "
                 "its environment, a command gets the image's.",
                 tool->name);
    } else {
        err_set(&err, "cannot install %s", tool->otherwise);
    }
    log_error(&err);
    exit(STATUS_NOT_FOUND);
}

static bool is_disabled(const struct tool *tool)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, getenv("MISE_DISABLE_TOOLS") ? getenv("MISE_DISABLE_TOOLS") : "", ",");
    return strs_has(&names, tool->name);
}

static char *find_tool(const char *command, char *const *argv)
{
    OWNED char *rest = path_with("");
    OWNED char *next = blocking_find_program(rest, command);
    for (const struct tool *tool = tool_table; tool->name; tool++) {
        if (!tool_has_command(tool, command) || is_disabled(tool) || is_global_script(argv[1]))
            continue;
        OWNED_STRS struct strs files = {0};
        tools_find_files(tool, &files);
        OWNED char *named = files.count ? resolve(tool->name, &files) : str_dup("");
        /* A package manager that the user installed checks package.json itself. */
        if (!named && !(tool->is_package_manager && next))
            fail_to_install(tool, &files);
        char *found = named && *named ? enter(named, command) : NULL;
        if (found)
            return found;
        if (next || !tool->otherwise)
            continue;
        OWNED char *usual = resolve(tool->otherwise, &(struct strs){0});
        if (!usual)
            fail_to_install(tool, &(struct strs){0});
        return enter(usual, command);
    }
    return next ? str_dup(next) : NULL;
}

/* Node 22 has the proxy from 22.21 on, with a warning. */
static void help_old_node(const char *program)
{
    OWNED char *real = realpath(program, NULL);
    const char *version = real ? strstr(real, NODE_INSTALLS) : NULL,
               *options = getenv("NODE_OPTIONS");
    long major = version ? strtol(version + strlen(NODE_INSTALLS), NULL, 10) : 0;
    if (!getenv("NODE_USE_ENV_PROXY") || major >= 24 || (options && strstr(options, NODE_PRELOAD)))
        return;
    OWNED char *more =
        str_fmt(NODE_PRELOAD "%s %s", major >= 22 ? " --disable-warning=UNDICI-EHPA" : "",
                options ? options : "");
    setenv("NODE_OPTIONS", more, 1);
}

static char *find_and_prepare_tool(const char *command, char *const *argv)
{
    char *found = find_tool(command, argv);
    if (found && str_matches_any("node npm npx", command, 0) &&
        str_eq(getenv(VAR_NETWORK), network_name(NETWORK_ALLOWLIST)))
        help_old_node(found);
    return found;
}

char *shim_find_program(const char *command, char *const *argv)
{
    OWNED_STRS struct strs folders = {0};
    strs_split(&folders, getenv("PATH") ? getenv("PATH") : "", ":");
    for (size_t i = 0; i < folders.count; i++) {
        OWNED char *shim = path_join(PATH_TOOL_SHIMS, command);
        if (str_eq(folders.items[i], PATH_TOOL_SHIMS) && file_exists(AT_FDCWD, shim))
            return find_and_prepare_tool(command, argv);
        char *found = blocking_find_program(folders.items[i], command);
        if (found)
            return found;
    }
    return folders.count ? NULL : blocking_find_program(NULL, command);
}

int shim_not_found(char *const *argv)
{
    OWNED_STRS struct strs files = {0};
    OWNED_BUF struct buf folders = BUF_CAPPED(OUTPUT_MAX);
    tools_offer_here();
    tools_find_files(NULL, &files);
    OWNED char *shim = path_join(PATH_TOOL_SHIMS, argv[0]);
    if (file_exists(AT_FDCWD, shim))
        execv(shim, argv);
    if (files.count && file_exists(AT_FDCWD, PATH_SCRIPTS "/install-tool") &&
        run_installer((const char *const[]){"sh", PATH_SCRIPTS "/install-tool", "--all", NULL},
                      &folders)) {
        OWNED char *found = enter(buf_str(&folders), argv[0]);
        if (found)
            execv(found, argv);
    }
    errno = ENOENT;
    return shim_cannot_run(argv[0]);
}
