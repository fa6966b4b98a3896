#include "entrypoint/tools/tools.h"

#include "protocol/paths.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FILE_MAX = 1 << 20,
    SUBFOLDERS_MAX = 2000
};

/* The first row that has a command and is named decides. */
const struct tool tool_table[] = {
    {"npm", NULL, "npm npx", "", .is_package_manager = true},
    {"node", "nodejs", "node npm npx", ".nvmrc .node-version", .is_always_offered = true},
    {"pnpm", NULL, "pnpm pnpx", "", true, true, "pnpm@latest"},
    {"yarn", NULL, "yarn yarnpkg", "", true, true, "yarn@1"},
    {"python", NULL, "python python3 pip pip3", ".python-version", .is_always_offered = true},
    {"bun", NULL, "bun bunx", ".bun-version", true, false, "bun@latest"},
    {"deno", NULL, "deno", .files = ".deno-version"},
    {"go", "golang", "go gofmt", .files = ".go-version"},
    {"java", NULL, "java javac jar javadoc keytool", .files = ".java-version"},
    {"ruby", NULL, "ruby gem bundle bundler irb rake", .files = ".ruby-version"},
    {"rust", NULL, "cargo rustc rustdoc rustfmt", .files = ""},
    {"uv", NULL, "uv uvx", "uv.lock", .otherwise = "uv@latest"},
    {"zig", NULL, "zig", .files = ""},
    /* The image's, ahead of the shim that mise makes for another Node's. */
    {"corepack", NULL, "corepack", "", .is_always_offered = true},
    {0},
};

static const char *const general_files[] = {".tool-versions",    "mise.toml",
                                            ".mise.toml",        "mise.local.toml",
                                            ".config/mise.toml", ".config/mise/config.toml",
                                            "mise/config.toml"};

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; word && (at = strstr(at, word)); at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

bool tool_has_command(const struct tool *tool, const char *command)
{
    OWNED_STRS struct strs commands = {0};
    strs_split(&commands, tool->commands, " ");
    return strs_has(&commands, command);
}

static bool names_tool(const char *file, const char *text, const struct tool *tool)
{
    if (!str_eq(file, "package.json"))
        return !tool || has_word(text, tool->name) || has_word(text, tool->alias);
    const char *field = strstr(text, "\"packageManager\"");
    OWNED char *value = field ? str_ndup(field, strcspn(field, "@}")) : NULL;
    return value && has_word(value, tool->name);
}

static bool read_text(const char *folder, const char *name, struct buf *text)
{
    OWNED char *path = path_join(folder, name);
    return file_read(path, text, ERR_IGNORED);
}

static void add_file(const char *folder, const char *name, const struct tool *tool, bool is_own,
                     struct strs *files)
{
    OWNED_BUF struct buf text = BUF_CAPPED(FILE_MAX);
    if (!read_text(folder, name, &text) || !(is_own || names_tool(name, buf_str(&text), tool)))
        return;
    strs_keep(files, path_join(folder, name));
    strs_keep(files, buf_take(&text));
}

static void find_in(const char *folder, const struct tool *tool, struct strs *files)
{
    OWNED_STRS struct strs own = {0};
    for (size_t i = 0; i < COUNT(general_files); i++)
        add_file(folder, general_files[i], tool, false, files);
    if (tool && tool->is_package_manager)
        add_file(folder, "package.json", tool, false, files);
    strs_split(&own, tool ? tool->files : "", " ");
    for (size_t i = 0; i < own.count; i++)
        add_file(folder, own.items[i], tool, true, files);
}

/* Cuts its last name off. False at the root. */
static bool go_up(char *folder)
{
    char *slash = strrchr(folder, '/');
    if (!slash || slash == folder)
        return false;
    *slash = '\0';
    return true;
}

void tools_find_files(const struct tool *tool, struct strs *files)
{
    OWNED char *folder = getcwd(NULL, 0);
    for (bool more = folder != NULL; more; more = go_up(folder))
        find_in(folder, tool, files);
    if (tool) /* what `mise use -g` writes */
        add_file(PATH_HOME, ".config/mise/config.toml", tool, false, files);
}

static void offer(const struct tool *tool)
{
    OWNED_STRS struct strs commands = {0};
    strs_split(&commands, tool->commands, " ");
    for (size_t i = 0; i < commands.count; i++) {
        OWNED char *path = path_join(PATH_TOOL_SHIMS, commands.items[i]);
        if (symlink(PATH_SHIM, path) < 0 && errno != EEXIST)
            return;
    }
}

void tools_prepare(uid_t uid, gid_t gid)
{
    if (access(PATH_SCRIPTS "/install-tool", F_OK) < 0 || lchown(PATH_TOOL_SHIMS, uid, gid) < 0)
        return; /* an image without mise */
    for (const struct tool *tool = tool_table; tool->name; tool++)
        if (tool->is_always_offered)
            offer(tool);
}

/* Each command passes through here, so every file is asked for once. */
static void offer_for(const char *folder)
{
    if (access(PATH_SCRIPTS "/install-tool", F_OK) < 0)
        return; /* an image without mise */

    OWNED_FD int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    OWNED_BUF struct buf general = BUF_CAPPED(FILE_MAX);
    for (size_t i = 0; i < COUNT(general_files); i++)
        if (file_exists(dir, general_files[i]))
            (void)read_text(folder, general_files[i], &general);
    for (const struct tool *tool = tool_table; tool->name; tool++) {
        if (tool->is_always_offered || str_eq(tool->name, "npm"))
            continue;
        if (names_tool("", buf_str(&general), tool) ||
            (*tool->files && file_exists(dir, tool->files)) ||
            (str_eq(tool->name, "bun") && file_exists(dir, "bun.lock")))
            offer(tool);
    }
}

void tools_offer_here(void)
{
    OWNED char *folder = getcwd(NULL, 0);
    for (bool more = folder != NULL; more && !str_eq(folder, "/workspace"); more = go_up(folder))
        offer_for(folder);
}

void tools_offer_below(const char *folder)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    size_t count = 0;
    if (!dir_iter_open(&iter, AT_FDCWD, folder))
        return;
    offer_for(folder);
    for (const struct dirent *entry; count < SUBFOLDERS_MAX && (entry = dir_iter_next(&iter));) {
        OWNED char *path = path_join(folder, entry->d_name);
        if (entry->d_type != DT_DIR || *entry->d_name == '.')
            continue;
        offer_for(path);
        count++;
    }
}
