#include "audit/history.h"

#include "git/git.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum {
    LOG_MAX = 32 << 20,
    LOG_DEPTH_MAX = 32
};

/* The first match decides. Patterns see the action: the message up to its first ": ". */
static const struct {
    const char *action, *rest;
    enum commit_origin origin;
} messages[] = {
    {"commit (amend)", "*", ORIGIN_AMENDED},
    {"commit (cherry-pick)", "*", ORIGIN_PICKED},
    {"commit (rebase)", "*", ORIGIN_PICKED},
    {"commit*", "*", ORIGIN_AUTHORED},
    {"*", "[Ff]ast-forward", ORIGIN_NO_COMMIT},
    {"merge*", "Merge made by *", ORIGIN_AUTHORED},
    {"pull*", "Merge made by *", ORIGIN_AUTHORED},
    {"revert", "*", ORIGIN_AUTHORED},
    {"cherry-pick", "*", ORIGIN_PICKED},
    {"am", "*", ORIGIN_PICKED},
    {"* (pick)", "*", ORIGIN_PICKED},
    {"* (reword)", "*", ORIGIN_PICKED},
    {"* (edit)", "*", ORIGIN_PICKED},
    {"* (squash)", "*", ORIGIN_PICKED},
    {"* (fixup)", "*", ORIGIN_PICKED},
    {"* (merge)", "*", ORIGIN_PICKED},
    {"* (continue)", "*", ORIGIN_PICKED},
    {"", "", ORIGIN_PLUMBING},
};

/* NAME <EMAIL> TIME ZONE, within length bytes. */
static bool parse_signature(const char *text, size_t length, struct signature *signature)
{
    const char *open = memchr(text, '<', length);
    const char *close = open ? memchr(open, '>', length - (size_t)(open - text)) : NULL;
    if (!close)
        return false;
    *signature = (struct signature){0};
    for (size_t i = 0; open + 1 + i < close && i < sizeof signature->email - 1; i++)
        signature->email[i] = (char)tolower((unsigned char)open[1 + i]);
    const char *time = close + 1 + strspn(close + 1, " ");
    OWNED char *digits = str_ndup(time, strspn(time, "0123456789"));
    (void)parse_count(digits, INT64_MAX / 1000000 - 1, &signature->time);
    return true;
}

static const char *parse_id(const char *text, char *id)
{
    size_t length = strspn(text, "0123456789abcdef");
    if ((length != 40 && length != 64) || text[length] != ' ')
        return NULL;
    memcpy(id, text, length);
    return text + length + 1;
}

static enum commit_origin classify(const char *message, bool *rebasing)
{
    const char *colon = strstr(message, ": ");
    OWNED char *action = str_ndup(message, colon ? (size_t)(colon - message) : strlen(message));
    if (str_ends(action, "(start)") || str_ends(action, "(finish)") || str_ends(action, "(abort)"))
        *rebasing = str_ends(action, "(start)");
    for (size_t i = 0; i < COUNT(messages); i++)
        if (fnmatch(messages[i].action, action, 0) == 0 &&
            fnmatch(messages[i].rest, colon ? colon + 2 : "", 0) == 0)
            /* After a conflict, `git commit` keeps the author of the commit being replayed. */
            return *rebasing && messages[i].origin == ORIGIN_AUTHORED ? ORIGIN_PICKED
                                                                      : messages[i].origin;
    return ORIGIN_NO_COMMIT;
}

bool reflog_parse(const char *line, bool *rebasing, struct reflog_entry *entry)
{
    *entry = (struct reflog_entry){0};
    const char *rest = parse_id(line, entry->old);
    rest = rest ? parse_id(rest, entry->new) : NULL;
    if (!rest || !parse_signature(rest, strlen(rest), &entry->who))
        return false;
    const char *tab = strchr(strchr(rest, '>'), '\t');
    entry->origin = classify(tab ? tab + 1 : "", rebasing);
    return true;
}

struct walk {
    const struct strs *roots;
    int64_t since_us;
    reflog_visitor *visit;
    void *context;
};

static bool visit_line(const struct walk *walk, const char *line, bool *rebasing, struct err *err)
{
    struct reflog_entry entry;
    if (!reflog_parse(line, rebasing, &entry) || entry.origin == ORIGIN_NO_COMMIT)
        return true;
    return walk->visit(walk->context, &entry, err);
}

static bool read_log(const struct walk *walk, const char *path, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(LOG_MAX);
    if (!roots_read(walk->roots, path, &text, err))
        return false;
    bool rebasing = false;
    for (char *line = text.data, *end; line < text.data + text.len; line = end + 1) {
        end = line + strcspn(line, "\n");
        *end = '\0';
        if (!visit_line(walk, line, &rebasing, err))
            return false;
    }
    return true;
}

static bool read_logs(const struct walk *walk, const char *path, int depth, struct err *err)
{
    struct stat info;
    if (!roots_stat(walk->roots, path, &info))
        return true;
    if (!S_ISDIR(info.st_mode))
        return roots_ctime_us(&info) < walk->since_us || !info.st_size || read_log(walk, path, err);
    OWNED_STRS struct strs names = {0};
    OWNED_FD int dir = roots_open(walk->roots, path, err);
    if (dir < 0 || !dir_list(dir, &names, err))
        return false;
    if (depth > LOG_DEPTH_MAX)
        return err_set(err, "its logs lie more than %d folders deep", LOG_DEPTH_MAX);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        bool is_of_no_branch = (depth == 1 && !str_eq(names.items[i], "heads"));
        if (!is_of_no_branch && !read_logs(walk, inner, depth + 1, err))
            return false;
    }
    return true;
}

static bool read_table(const struct walk *walk, const char *path, bool *rebasing, struct err *err)
{
    OWNED_BUF struct buf table = BUF_CAPPED(LOG_MAX);
    OWNED_STRS struct strs of_head = {0};
    OWNED_STRS struct strs of_branches = {0};
    if (!roots_read(walk->roots, path, &table, err) ||
        !reftable_read_logs(&table, &of_head, &of_branches, err))
        return false;
    for (size_t i = of_head.count; i-- > 0;)
        if (!visit_line(walk, of_head.items[i], rebasing, err))
            return false;
    for (size_t i = of_branches.count; i-- > 0;)
        if (!visit_line(walk, of_branches.items[i], &(bool){false}, err))
            return false;
    return true;
}

static bool read_tables(const struct walk *walk, const char *git_folder, struct err *err)
{
    struct stat info;
    OWNED char *path = path_join(git_folder, "reftable/tables.list");
    OWNED_BUF struct buf list = BUF_CAPPED(LOG_MAX);
    OWNED_STRS struct strs names = {0};
    if (!roots_stat(walk->roots, path, &info) || roots_ctime_us(&info) < walk->since_us)
        return true;
    if (!roots_read(walk->roots, path, &list, err))
        return false;
    strs_split(&names, buf_str(&list), "\n");
    bool rebasing = false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *table = str_fmt("%s/reftable/%s", git_folder, names.items[i]);
        if (!read_table(walk, table, &rebasing, err))
            return false;
    }
    return true;
}

bool reflog_walk(const struct strs *roots, const char *git_folder, int64_t since_us,
                 reflog_visitor *visit, void *context, struct err *err)
{
    OWNED char *logs = path_join(git_folder, "logs");
    struct walk walk = {roots, since_us, visit, context};
    return read_logs(&walk, logs, 0, err) && read_tables(&walk, git_folder, err);
}

bool reflog_commit_signature(const char *commit, const char *header, struct signature *signature)
{
    for (const char *line = commit; *line && *line != '\n';) {
        size_t length = strcspn(line, "\n");
        if (str_starts(line, header) && line[strlen(header)] == ' ')
            return parse_signature(line, length, signature);
        line += length + (line[length] == '\n');
    }
    return false;
}
