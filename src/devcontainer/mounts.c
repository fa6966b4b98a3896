/* Mounts. The repository is the only bind, and every volume is the sandbox's own. */
#include "devcontainer/internal.h"

#include "protocol/paths.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define USUAL_PARENT "/workspaces"
#define OTHER_PARENT "/repositories"

enum {
    TARGET_MAX = 1024
};

json_t *mounts_from_option(const char *text)
{
    json_t *mount = json_pack("{s:s}", "type", "volume");
    OWNED_STRS struct strs fields = {0};
    strs_split(&fields, text, ",");
    for (size_t i = 0; i < fields.count; i++) {
        char *key = fields.items[i] + strspn(fields.items[i], " \"");
        key[strcspn(key, "\"")] = '\0';
        char *value = key + strcspn(key, "=");
        if (*value)
            *value++ = '\0';
        str_lower(key);
        if (str_eq(key, "type"))
            json_object_set_new(mount, "type", json_text(value));
        else if (str_matches_any("source src", key, 0))
            json_object_set_new(mount, "source", json_text(value));
        else if (str_matches_any("target dst destination", key, 0))
            json_object_set_new(mount, "target", json_text(value));
        else if (str_matches_any("readonly ro", key, 0) && !str_matches_any("false 0", value, 0))
            json_object_set_new(mount, "read_only", json_string("true"));
        else if (str_matches_any("volume-opt volume-driver", key, 0))
            json_object_set_new(mount, "problem",
                                json_string("a volume's driver or options can reach the host"));
    }
    return mount;
}

json_t *mounts_from_volume(const char *text)
{
    OWNED char *source = str_ndup(text, strcspn(text, ":"));
    const char *rest = text + strlen(source);
    if (!*rest)
        return json_pack("{s:s,s:s}", "type", "volume", "target", source);
    rest++;
    bool is_read_only = str_matches_any(":ro :ro,* :*,ro", rest + strcspn(rest, ":"), 0);
    return json_pack("{s:s,s:s,s:s%,s:o*}", "type",
                     *source && strchr("/.~", *source) ? "bind" : "volume", "source", source,
                     "target", rest, strcspn(rest, ":"), "read_only",
                     is_read_only ? json_string("true") : NULL);
}

char *mounts_move(const struct source *self, const char *path)
{
    const char *asked = json_text_at(self->plan, "workspaceMount.asked");
    OWNED char *clean = path_clean(path);
    const char *below = *asked && !str_eq(asked, "/") ? path_below(asked, clean) : NULL;
    return below ? path_join(json_text_at(self->plan, "workspaceMount.folder"), below)
                 : str_dup(clean);
}

static bool is_of_path(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("._-", c));
}

json_t *mounts_move_within(const struct source *self, json_t *value)
{
    const char *asked = json_text_at(self->plan, "workspaceMount.asked"), *key;
    const char *start = json_string_value(value), *text = start;
    json_t *copy = json_copy(value), *member;
    size_t i;
    json_array_foreach (value, i, member)
        json_array_set_new(copy, i, mounts_move_within(self, member));
    json_object_foreach (value, key, member)
        json_object_set_new(copy, key, mounts_move_within(self, member));
    if (!text || !path_below("/workspace", asked) || !mounts_is_reserved(asked))
        return copy;
    OWNED_BUF struct buf moved = {0};
    for (const char *at; (at = strstr(text, asked)); text = at + strlen(asked)) {
        bool is_whole = (at == start || !(is_of_path(at[-1]) || strchr("/~})", at[-1]))) &&
                        !is_of_path(at[strlen(asked)]);
        buf_add_bytes(&moved, text, (size_t)(at - text));
        buf_add(&moved, is_whole ? json_text_at(self->plan, "workspaceMount.folder") : asked);
    }
    buf_add(&moved, text);
    json_string_set(copy, moved.data);
    return copy;
}

void mounts_ask(struct source *self, const char *property, json_t *mount)
{
    const char *written = json_text_at(mount, "target");
    OWNED char *target = *written == '/' ? mounts_move(self, written) : str_dup(written);
    json_object_set_new(mount, "target", json_text(target));
    json_object_set_new(mount, "property", json_text(property));
    json_object_set_new(mount, "from", json_text(self->origin));
    json_object_set_new(self->mounts, target, mount);
}

static bool overlap(const char *a, const char *b)
{
    return path_below(a, b) || path_below(b, a);
}

bool mounts_is_reserved(const char *target)
{
    static const char *const ours[] = {PATH_WORKSPACE,
                                       PATH_HOME,
                                       PATH_INBOX,
                                       PATH_PROJECTS,
                                       PATH_PROJECT,
                                       PATH_SCRATCH_STORE,
                                       PATH_RUNTIME,
                                       PATH_SECRETS,
                                       PATH_ENTRYPOINT,
                                       PATH_SHIM,
                                       PATH_DIVERTED,
                                       PATH_SCRIPTS,
                                       PATH_SETTINGS,
                                       PATH_AGENT_FILES,
                                       PATH_CA_BUNDLE,
                                       "/etc/passwd",
                                       "/etc/group",
                                       "/etc/shadow",
                                       "/etc/hosts",
                                       "/etc/gitconfig",
                                       "/etc/sudoers",
                                       "/etc/sudoers.d",
                                       "/etc/codex",
                                       "/etc/claude-code",
                                       "/usr/bin",
                                       "/bin",
                                       "/proc",
                                       "/sys",
                                       "/dev",
                                       "/var/run/sandbox",
                                       "/var/run/secrets"};
    bool is_reserved = *target != '/' || strlen(target) > TARGET_MAX;
    for (const char *at = target; *at; at++)
        is_reserved |= (unsigned char)*at < ' ';
    for (size_t i = 0; i < COUNT(ours); i++)
        is_reserved |= overlap(ours[i], target);
    return is_reserved;
}

const char *mounts_own_source(struct source *self, json_t *mount)
{
    const char *source = json_text_at(mount, "source");
    if (!str_eq(json_text_at(mount, "type"), "bind") || !*source || *source == '~')
        return NULL;
    OWNED char *path = path_join(self->project, source);
    OWNED char *clean = path_clean(path);
    const char *parent = arena_keep(&self->arena, path_parent(self->top));
    return str_eq(clean, parent) ? parent
                                 : source_resolve(self, self->project, source, ERR_IGNORED);
}

void mounts_place_repository(struct source *self, json_t *wish)
{
    const char *source = wish ? mounts_own_source(self, wish) : self->top;
    const char *usual = arena_fmt(&self->arena, USUAL_PARENT "/%s", path_name(self->top));
    const char *target = *json_text_at(wish, "target") == '/'
                             ? arena_keep(&self->arena, path_clean(json_text_at(wish, "target")))
                             : usual;
    const char *property =
        json_at(self->config, "dockerComposeFile") ? "volumes" : "workspaceMount";
    if (!source || !path_is_dir(source)) {
        source_drop(self, property, "%.200s is not mounted: the repository takes its place",
                    json_text_at(wish, "source"));
        source = self->project;
    } else if (!path_below(self->top, source)) {
        source_drop(self, property, "of %s, only the repository itself is mounted there", source);
        source = self->top;
        target = arena_keep(&self->arena, path_join(target, path_name(self->top)));
    }
    /* A bind of a part could start inside a protected folder, and so lack that one's wall. */
    const char *below = path_below(self->top, source);
    bool is_reserved = mounts_is_reserved(target), is_moved = is_reserved || *below;
    if (*below && !is_reserved && overlap(usual, target))
        usual = arena_fmt(&self->arena, OTHER_PARENT "/%s", path_name(self->top));
    OWNED char *folder = path_join(is_moved ? usual : target, below);
    if (is_reserved)
        source_drop(self, property,
                    "%.200s holds the sandbox's own parts, so the repository is at %s%s", target,
                    usual, str_eq(target, "/workspace") ? "; links there lead to what it has" : "");
    else if (is_moved)
        json_object_set_new(value_member(self->plan, "links", json_object()), target,
                            json_text(folder));
    json_object_set_new(self->plan, "workspaceMount",
                        json_pack("{s:o,s:o,s:o,s:o*}", "source", json_text(self->top), "folder",
                                  json_text(folder), "target", json_text(is_moved ? usual : target),
                                  "asked", is_moved ? json_text(target) : NULL));
}

static const char *check_bind(struct source *self, json_t *mount)
{
    const char *source = mounts_own_source(self, mount), *target = json_text_at(mount, "target");
    const char *inside = json_text_at(self->plan, "workspaceMount.target"), *other;
    const char *below =
        source ? path_below(json_text_at(self->plan, "workspaceMount.source"), source) : NULL;
    json_t *unused;
    if (!below)
        return "nothing of the host's is mounted but the repository";
    OWNED char *there = path_join(inside, below);
    if (str_eq(there, target))
        return NULL;
    bool overlaps = overlap(inside, target);
    json_object_foreach (self->mounts, other, unused)
        overlaps |= !str_eq(other, target) && overlap(other, target);
    if (overlaps)
        return "it lies in another mount, or holds one";
    json_object_set_new(value_member(self->plan, "links", json_object()), target, json_text(there));
    return NULL;
}

/* A volume lasts, so a link that is left in it could lead a mount below it anywhere. */
static bool is_nested(const struct source *self, const struct strs *of_image, const char *target)
{
    size_t i;
    json_t *mount;
    for (i = 0; i < of_image->count; i++) {
        OWNED char *volume = path_clean(of_image->items[i]);
        if (path_below(target, volume) && !str_eq(target, volume))
            return true;
    }
    json_array_foreach (json_at(self->plan, "mounts"), i, mount)
        if (overlap(json_text_at(mount, "target"), target))
            return true;
    return false;
}

static const char *check_one(struct source *self, const struct strs *of_image, json_t *mount)
{
    const char *type = json_text_at(mount, "type"), *target = json_text_at(mount, "target");
    const char *source = json_text_at(mount, "source");
    if (json_at(mount, "problem"))
        return json_text_at(mount, "problem");
    if (str_eq(type, "bind") && !mounts_own_source(self, mount))
        return check_bind(self, mount);
    if (mounts_is_reserved(target))
        return "that target is not a path, or would cover the sandbox's own parts";
    if (str_eq(type, "bind"))
        return check_bind(self, mount);
    if (!str_matches_any("volume tmpfs", type, 0))
        return "its type is not bind, volume or tmpfs";
    if (path_below(target, json_text_at(self->plan, "workspaceMount.target")))
        return "it would cover the repository";
    if (str_matches_any("*/.git */.git/*", target, FNM_CASEFOLD))
        return "it would cover a part of git's folder";
    if (is_nested(self, of_image, target))
        return "it lies in another volume, or holds one";

    json_array_append_new(
        value_member(self->plan, "mounts", json_array()),
        json_pack("{s:s,s:s,s:s}", "type", type, "source", source, "target", target));
    bool is_private =
        !*source || json_at(mount, "is_own") || strlen(source) >= 52; /* it has the id */
    return is_private ? NULL
                      : "the engine's volume of that name is not used; the sandbox gets its own";
}

/* A linked worktree may name its repository by a relative path, which leads elsewhere from here. */
static void link_git_folder(struct source *self)
{
    const char *prefix = "gitdir: ", *inside = json_text_at(self->plan, "workspaceMount.target");
    OWNED_BUF struct buf text = BUF_CAPPED(TARGET_MAX);
    if (!file_read_beneath(self->top_fd, ".git", &text, ERR_IGNORED) ||
        !str_starts(buf_str(&text), "gitdir: ../"))
        return;
    const char *relative =
        arena_fmt(&self->arena, "%.*s", (int)strcspn(text.data + strlen(prefix), "\r\n"),
                  text.data + strlen(prefix));
    OWNED char *path = path_clean(arena_fmt(&self->arena, "%s/%s", inside, relative));
    OWNED char *on_host = path_clean(arena_fmt(&self->arena, "%s/%s", self->top, relative));
    const char *below = path_below(self->sandbox->layout.workspace, on_host);
    OWNED char *target = below ? path_join(PATH_WORKSPACE, below) : NULL;
    if (target && !mounts_is_reserved(path) && !overlap(path, inside))
        json_object_set_new(value_member(self->plan, "links", json_object()), path,
                            json_text(target));
}

bool mounts_filter(struct source *self, const struct image_config *image, struct err *err)
{
    const char *target;
    json_t *mount;
    if (json_object_size(self->mounts) > MOUNTS_MAX)
        return err_usage(err, "%s asks for more than the limit of %d mounts", self->file,
                         MOUNTS_MAX);
    json_object_foreach (self->mounts, target, mount) {
        const char *problem = check_one(self, &image->volumes, mount),
                   *source = json_text_at(mount, "source");
        self->origin = json_string_value(json_at(mount, "from"));
        if (!problem && str_eq(json_text_at(mount, "read_only"), "true"))
            problem = "it is writable, as the rest of the repository is";
        if (problem)
            source_drop(self, json_text_at(mount, "property"), "%.200s%sat %.200s: %s", source,
                        *source ? " " : "", target, problem);
    }
    self->origin = NULL;
    link_git_folder(self);
    /* So that what a script writes beside the links is not lost with the container. */
    if (str_eq(json_text_at(self->plan, "workspaceMount.asked"), "/workspace"))
        json_array_append_new(
            value_member(self->plan, "mounts", json_array()),
            json_pack("{s:s,s:s,s:s}", "type", "volume", "source", "", "target", "/workspace"));
    return true;
}
