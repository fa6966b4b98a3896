/* The files in ~/bin and ~/.local/bin. A small file is known by its content, so touching it is no
 * change. A large one is known by its size and time, so it costs nothing to look at. */
#include "entrypoint/autosave/kind.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK "link"
#define TEXT "text"

enum {
    SMALL_MAX = 128 << 10,
    TEXTS_MAX = 8 << 20, /* snapshots live in a small tmpfs */
    DEPTH_MAX = 3,
    FILES_MAX = 5000,
};

struct walk {
    struct items *files;
    size_t text_bytes;
    size_t seen;
};

/* pip writes one of these for each of a package's commands, and will write it again. */
static bool is_pip_launcher(const char *text)
{
    return strlen(text) < 512 && str_starts(text, "#!") && strstr(text, "sys.argv[0] = ") &&
           strstr(text, ".exe") && strstr(text, "sys.exit(");
}

static void add_regular(struct walk *walk, int dir, const char *name, const struct stat *info,
                        struct item item)
{
    OWNED_ARENA struct arena arena = {0};
    OWNED_BUF struct buf content = BUF_CAPPED(SMALL_MAX);
    const char *type = info->st_size > SMALL_MAX ? "large" : "unreadable";
    if (info->st_size <= SMALL_MAX && file_read_beneath(dir, name, &content, ERR_IGNORED)) {
        const char *bytes = buf_str(&content);
        item.fingerprint = arena_fmt(&arena, "%.32s", digest_buf(&content).hex);
        type = strlen(bytes) == content.len ? TEXT : "binary";
        item.dependency = is_pip_launcher(bytes);
        if (str_eq(type, TEXT) && (walk->text_bytes += content.len) <= TEXTS_MAX)
            item.text = bytes;
    } else {
        item.fingerprint =
            arena_fmt(&arena, "%lld.%ld", (long long)info->st_mtim.tv_sec, info->st_mtim.tv_nsec);
    }
    item.version = arena_fmt(&arena, "%03o", info->st_mode & 0777);
    item.detail = arena_fmt(&arena, "%s, %lld bytes", type, (long long)info->st_size);
    items_add(walk->files, item);
}

static void add_link(struct walk *walk, int dir, const char *name, struct item item)
{
    char target[PATH_MAX] = "";
    if (readlinkat(dir, name, target, sizeof target - 1) < 0)
        return;
    item.detail = LINK;
    item.source = target;
    item.dependency = strstr(target, "/pipx/venvs/") != NULL;
    items_add(walk->files, item);
}

static void add_folder(struct walk *walk, int dir, const char *label, int depth)
{
    OWNED_STRS struct strs names = {0};
    if (dir < 0 || !dir_list(dir, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count && ++walk->seen <= FILES_MAX; i++) {
        const char *name = names.items[i];
        OWNED char *path = str_fmt("%s/%s", label, name);
        struct stat info;
        if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISREG(info.st_mode)) {
            add_regular(walk, dir, name, &info, (struct item){.name = path});
        } else if (S_ISLNK(info.st_mode)) {
            add_link(walk, dir, name, (struct item){.name = path});
        } else if (!S_ISDIR(info.st_mode)) {
            items_add(walk->files, (struct item){.name = path, .detail = "special file"});
        } else if (depth < DEPTH_MAX && *name != '.' && !str_eq(name, "__pycache__") &&
                   !str_eq(name, "node_modules")) {
            OWNED_FD int inner = dir_open_beneath(dir, name, ERR_IGNORED);
            add_folder(walk, inner, path, depth + 1);
        }
    }
}

static bool snapshot(const struct autosave *autosave, struct items *files, struct err *err)
{
    static const char *const folders[] = {"~/bin", "~/.local/bin"};
    struct walk walk = {.files = files};
    for (size_t i = 0; i < COUNT(folders); i++) {
        OWNED char *path = str_fmt("%s%s", autosave->home, folders[i] + 1);
        OWNED_FD int dir = dir_open(path, err);
        add_folder(&walk, dir, folders[i], 1);
    }
    return walk.seen <= FILES_MAX || err_set(err, "there are more than %d", FILES_MAX);
}

static const char *replay(const struct change *change, struct strs *command)
{
    const struct item *item = change->after;
    bool link = str_eq(item->detail, LINK);
    if (!str_starts(item->name, "~/"))
        return REPLAY_MALFORMED;
    if (!link && !*item->text && !str_eq(item->detail, TEXT ", 0 bytes"))
        return "only links and small text files are kept";
    strs_add(command, link ? "put_link" : "put_file");
    strs_add(command, item->name + strlen("~/"));
    strs_add(command, link ? item->source : item->version);
    if (!link)
        strs_add(command, item->text);
    return NULL;
}

const struct kind kind_bin = {
    .name = "bin",
    .title = "Files in the bin folders",
    .noun = "bin file",
    .snapshot = snapshot,
    .replay = replay,
    .preamble = "# Neither replaces a file that is there and differs.\n"
                "vacant() { [ ! -e \"$1\" ] && [ ! -L \"$1\" ] && mkdir -p -- \"${1%/*}\"; }\n"
                "put_file() {\n"
                "    if vacant \"$HOME/$1\"; then printf %s \"$3\" >\"$HOME/$1\"; fi\n"
                "    printf %s \"$3\" | cmp -- - \"$HOME/$1\" && chmod -- \"$2\" \"$HOME/$1\"\n"
                "}\n"
                "put_link() {\n"
                "    if vacant \"$HOME/$1\"; then ln -s -- \"$2\" \"$HOME/$1\"; fi\n"
                "    [ \"$(readlink -- \"$HOME/$1\")\" = \"$2\" ]\n"
                "}\n",
};
