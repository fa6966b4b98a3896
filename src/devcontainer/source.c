/* What a repository's file may make the host read and fetch: no more than the sandbox could. */
#include "devcontainer/internal.h"

#include "egress/egress.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    DROPPED_MAX = 500
};

static const char *find_top(struct source *self)
{
    const struct layout *layout = &self->sandbox->layout;
    for (const char *top = self->project; !str_eq(top, "/") && layout_check_width(top, ERR_IGNORED);
         top = arena_keep(&self->arena, path_parent(top))) {
        if (file_exists(AT_FDCWD, arena_fmt(&self->arena, "%s/.git", top)))
            return top;
        if (str_eq(top, layout->workspace))
            break;
    }
    return self->project;
}

static bool check_repository(const struct source *self, struct err *err)
{
    const struct layout *layout = &self->sandbox->layout;
    if (!layout_check_width(self->top, err))
        return false;
    if (mount_scan_is_work(layout, self->top) || source_is_hidden(self, self->top)) {
        err_refuse(err, "to use %s: it is not in a personal repository", self->file);
        return err_hint(err, "Run this in a repository of %s.", layout->workspace);
    }
    return true;
}

static void find_covered(const struct mounts *mounts, struct strs *covered)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        OWNED char *parent = path_parent(mount->target);
        const struct mount *outer = mounts_covering(mounts, parent);
        if (!outer || outer->kind != MOUNT_BIND)
            continue;
        OWNED char *path = path_join(outer->source, path_below(outer->target, mount->target));
        OWNED char *shown =
            mount->kind == MOUNT_BIND ? path_resolve(mount->source, NULL, ERR_IGNORED) : NULL;
        if (!str_eq(shown, path))
            strs_add(covered, path);
    }
}

/* A file stays hidden after its folder is renamed, which only the mounts know. */
static bool find_hidden(struct source *self, struct err *err)
{
    struct layout *layout = &self->sandbox->layout;
    OWNED_PLAN struct mount_plan plan = {0};
    OWNED_MOUNTS struct mounts declared = {0};
    self->rules = hide_rules_for(layout, self->top);
    if (!layout_is_exposed(layout, self->top))
        return true;
    json_t *in_force = layout->environment; /* whose folder may be gone */
    layout->environment = NULL;
    bool ok = layout_declared_mounts(layout, "login", &declared, err) &&
              (!layout->config->hide.count ||
               mount_plan_make(layout, self->sandbox->names.login, NULL, &plan, err));
    find_covered(&declared, &self->hidden);
    layout->environment = in_force;
    strs_add_all(&self->hidden, &plan.scan.hidden);
    strs_add_all(&self->hidden, &plan.scan.hidden_whole);
    strs_add_all(&self->hidden, &plan.scan.filtered);
    return ok;
}

bool source_open(struct source *self, const char *file, struct err *err)
{
    const struct layout *layout = &self->sandbox->layout;
    const char *end = path_name(file) - 1;
    for (const char *at = file; (at = strstr(at, "/" EDITOR_FOLDER "/")); at++)
        end = at;
    self->file = file;
    self->folder = arena_keep(&self->arena, path_parent(file));
    self->project = arena_fmt(&self->arena, "%.*s", end > file ? (int)(end - file) : 1, file);
    self->top = find_top(self);
    self->plan = json_pack("{s:o,s:[]}", "file", json_text(file), "dropped");
    self->mounts = json_object();
    variables_allowed(layout->config, &self->host_env);
    if (!find_hidden(self, err) || !check_repository(self, err))
        return false;
    self->top_fd = layout_open(layout, self->top, 0, err);
    return self->top_fd >= 0;
}

void source_free(struct source *self)
{
    json_t **values[] = {&self->config, &self->compose, &self->features,
                         &self->mounts, &self->plan,    &self->dot_env};
    for (size_t i = 0; i < COUNT(values); i++)
        json_release(values[i]);
    fd_close(&self->top_fd);
    hide_rules_free(&self->rules);
    strs_free(&self->hidden);
    strs_free(&self->host_env);
    buf_free(&self->text);
    buf_free(&self->inputs);
    arena_free(&self->arena);
}

bool source_is_hidden(const struct source *self, const char *path)
{
    const struct layout *layout = &self->sandbox->layout;
    const char *below = path_below(self->top, path);
    OWNED char *framed = str_fmt("/%s/", below);
    OWNED char *gh_logins = mount_plan_gh_config_folder();
    for (size_t i = 0; i < self->hidden.count; i++)
        if (path_below(self->hidden.items[i], path))
            return true;
    return strcasestr(framed, "/.git/") || strcasestr(path, "/.sandbox-home") ||
           (layout->home && path_below(layout->home, path)) || path_below(layout->inbox, path) ||
           path_below(gh_logins, path) || (*below && mount_scan_is_work(layout, path)) ||
           (*below &&
            (hide_rules_match(&self->rules, below) || hide_rules_match_envrc(&self->rules, below)));
}

const char *source_resolve(struct source *self, const char *folder, const char *name,
                           struct err *err)
{
    OWNED char *path = path_join(folder, name);
    const char *real = arena_keep(&self->arena, path_resolve(path, NULL, err));
    if (!real)
        return NULL;
    if (!path_below(self->top, real)) {
        err_refuse(err, "to read %.300s: it lies outside the repository %s", name, self->top);
        err_hint(err, "Put it in the repository.");
        return NULL;
    }
    /* On a disk that ignores case, another spelling would get round the rules. */
    for (const char *part = real; strlen(part) > strlen(self->top);
         part = arena_keep(&self->arena, path_parent(part))) {
        if (file_exists(AT_FDCWD, part) && !path_is_listed(part)) {
            err_refuse(err, "to read %.300s: the disk spells that name differently", name);
            return NULL;
        }
    }
    if (!source_is_hidden(self, real))
        return real;
    err_refuse(err, "to read %.300s: it is hidden from sandboxes", name);
    err_hint(err,
             "If SANDBOX_HIDE has it, `sandbox config add SANDBOX_REVEAL PATTERN` lets it in.");
    return NULL;
}

bool source_read(struct source *self, const char *folder, const char *name, struct buf *text,
                 struct err *err)
{
    OWNED_BUF struct buf raw = BUF_CAPPED(SOURCE_FILE_MAX);
    const char *real = source_resolve(self, folder, name, err);
    if (!real)
        return false;
    if (!file_read_beneath(self->top_fd, path_below(self->top, real), &raw, err)) {
        if (raw.overflowed)
            err_usage(err, "%s is larger than the limit of 1 MiB", real);
        else
            err_context(err, "in %s", self->top);
        err->kind = ERR_USAGE;
        return false;
    }
    buf_addf(&self->inputs, "%s %s\n", digest_buf(&raw).hex, real);
    text_normalize(buf_str(&raw), raw.len, text);
    return true;
}

void source_read_env_file(struct source *self, const char *property, const char *folder,
                          const char *name, struct buf *text)
{
    struct err err;
    if (++self->env_files > MOUNTS_MAX)
        source_drop(self, property, "there are more than the limit of %d such files", MOUNTS_MAX);
    else if (!source_read(self, folder, name, text, &err))
        source_drop(self, property, "%s", err.text);
}

json_t *source_read_json(struct source *self, const char *folder, const char *name, struct err *err)
{
    OWNED_BUF struct buf own = {0};
    struct buf *text = self->text.len ? &own : &self->text;
    if (!source_read(self, folder, name, text, err))
        return NULL;
    OWNED_JSON json_t *value = jsonc_parse(buf_str(text), text->len, err);
    if (json_is_object(value))
        return json_incref(value);
    OWNED char *path = path_join(folder, name);
    OWNED char *problem = str_dup(value ? "1:1: it has to be an object" : err->text);
    err_usage(err, "%s:%s", path, problem);
    err_hint(err, "Correct the file.");
    return NULL;
}

void source_drop(struct source *self, const char *property, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *reason = str_vfmt(format, args);
    va_end(args);
    OWNED char *short_name = str_fmt("%.200s", property);
    OWNED_JSON json_t *row =
        json_pack("{s:o,s:o,s:o*}", "property", json_text(short_name), "reason", json_text(reason),
                  "from", self->origin ? json_text(self->origin) : NULL);
    json_t *dropped = json_at(self->plan, "dropped");
    for (size_t i = 0; i < json_array_size(dropped); i++)
        if (json_equal(json_array_get(dropped, i), row))
            return;
    if (json_array_size(dropped) < DROPPED_MAX)
        json_array_append(dropped, row);
}

char *devcontainer_dropped_text(json_t *row)
{
    const char *from = json_text_at(row, "from");
    return str_fmt("%s%s%s: %s", json_text_at(row, "property"), *from ? " of " : "", from,
                   json_text_at(row, "reason"));
}

bool source_invalid(const struct source *self, const char *property, const char *wanted,
                    struct err *err)
{
    OWNED char *quoted =
        str_fmt("\"%s\"", property + (strchr(property, '.') ? strcspn(property, ".") + 1 : 0));
    const char *text = buf_str(&self->text), *at = strstr(text, quoted), *line_start = text;
    int line = 1;
    for (; at && text < at; text++) {
        line += *text == '\n';
        line_start = *text == '\n' ? text + 1 : line_start;
    }
    err_usage(err, "%.200s has to be %s", property, wanted);
    err_hint(err, "Correct it.");
    if (self->origin || !at)
        return err_context(err, "%s", self->origin ? self->origin : self->file);
    return err_context(err, "%s:%d:%d", self->file, line, (int)(at - line_start) + 1);
}

bool source_is_gated(const struct source *self)
{
    return self->sandbox->layout.config->network != NETWORK_OPEN;
}

static bool has_allowed_addresses(const struct egress *egress, const struct authority *target)
{
    OWNED_PEER struct http_peer peer = {0};
    OWNED char *url = str_fmt("https://%s", target->host);
    if (target->is_address)
        return true;
    if (!lookup_peer(&(struct http_request){.url = url, .no_proxy = true}, &peer, ERR_IGNORED))
        return egress_judge(egress, target) == EGRESS_LISTED; /* a proxy may know it */
    bool ok = peer.addresses.count != 0;
    for (size_t i = 0; i < peer.addresses.count; i++) {
        struct address address;
        ok = ok && address_parse(peer.addresses.items[i], &address) &&
             egress_allows_address(egress, target, &address, NULL);
    }
    return ok;
}

bool source_check_host(struct source *self, const char *host, struct err *err)
{
    const struct config *config = self->sandbox->layout.config;
    struct egress_settings settings = {config->allow, config->deny, config->hosts, "", NULL};
    OWNED_EGRESS struct egress egress = {0};
    struct authority target;
    if (!authority_parse(host, strlen(host), 443, &target))
        return err_usage(err, "\"%.200s\" is not a host", host);
    if (!source_is_gated(self))
        return true;
    if (!egress_load(&egress, &settings, err))
        return false;
    if (config->network == NETWORK_ALLOWLIST && egress_allows(&egress, &target, NULL) &&
        has_allowed_addresses(&egress, &target))
        return true;
    err_refuse(err, "to fetch from %s for this repository: the sandbox may not reach it", host);
    err->cause = EHOSTUNREACH;
    return err_hint(err, OPEN_BUILD_HINT " Or run `sandbox config add SANDBOX_ALLOW %s`.", host);
}
