/* Reads a request's path, and finds its row in the tables of GitHub's routes. */
#include "policy/github/routes.h"

#include "policy/policy.h"

#include <ctype.h>
#include <string.h>

enum {
    TARGET_MAX = 64 * 1024,
};

static void lower(struct buf *text)
{
    for (size_t i = 0; i < text->len; i++)
        text->data[i] = (char)tolower((unsigned char)text->data[i]);
}

static void add_parameter(const char *bytes, size_t length, struct strs *parameters)
{
    const char *equals = memchr(bytes, '=', length);
    size_t name_length = equals ? (size_t)(equals - bytes) : length;
    OWNED_BUF struct buf name = {0};
    OWNED_BUF struct buf value = {0};
    (void)url_decode(bytes, name_length, &name);
    if (equals)
        (void)url_decode(equals + 1, length - name_length - 1, &value);
    lower(&name);
    const char *bare = buf_str(&name) + strspn(buf_str(&name), "[] +");
    strs_addf(parameters, "%.*s=%s", (int)strcspn(bare, "[]="), bare, buf_str(&value));
}

void form_parse(const char *bytes, size_t length, struct strs *parameters)
{
    for (size_t start = 0, at = 0; at <= length; at++) {
        if (at < length && bytes[at] != '&' && bytes[at] != ';')
            continue;
        if (at > start)
            add_parameter(bytes + start, at - start, parameters);
        start = at + 1;
    }
}

static bool is_odd(const char *path)
{
    for (const char *at = path; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '\\' || str_starts(at, "//") ||
            str_starts(at, "%2e") || str_starts(at, "%2f") || str_starts(at, "%5c") ||
            str_starts(at, "%25"))
            return true;
    return false;
}

static bool is_dot_segment(const char *segment)
{
    size_t dots = strspn(segment, ".");
    return (dots == 1 || dots == 2) && (!segment[dots] || strchr("; ", segment[dots]));
}

bool github_target_parse(const char *text, struct github_target *target)
{
    if (*text != '/' || strlen(text) > TARGET_MAX)
        return false;
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == ' ' || *at == '#')
            return false;
    size_t length = strcspn(text, "?"), escape = strcspn(text, "%");
    OWNED_BUF struct buf path = {0};
    if (!url_decode(text, length, &path))
        return false;
    lower(&path);
    strs_split(&target->segments, buf_str(&path), "/");
    target->odd = is_odd(buf_str(&path));
    target->plain = escape < length ? 0 : target->segments.count;
    for (size_t i = 1; escape < length && i < escape; i++)
        target->plain += text[i] == '/';
    if (text[length])
        form_parse(text + length + 1, strlen(text + length + 1), &target->query);
    for (size_t i = 0; i < target->segments.count; i++)
        if (is_dot_segment(target->segments.items[i]))
            return false;
    return true;
}

void github_target_free(struct github_target *target)
{
    strs_free(&target->segments);
    strs_free(&target->query);
}

static bool segment_matches(const char *segment, const char *word, size_t length)
{
    if (*word == '#')
        return !segment[strspn(segment, "0123456789")];
    return *word == '*' || *word == '@' ||
           (strncmp(segment, word, length) == 0 && !segment[length]);
}

static bool match_from(const struct strs *segments, size_t at, const char *pattern,
                       const char **owner)
{
    if (!*pattern)
        return at == segments->count;
    size_t length = strcspn(pattern, "/");
    const char *rest = pattern + length + (pattern[length] == '/');
    if (str_starts(pattern, "**")) {
        while (*rest && at <= segments->count && !match_from(segments, at, rest, owner))
            at++;
        return at <= segments->count;
    }
    if (at == segments->count || !segment_matches(segments->items[at], pattern, length) ||
        !match_from(segments, at + 1, rest, owner))
        return false;
    if (*pattern == '@')
        *owner = segments->items[at];
    return true;
}

/* In a pattern `*` is a segment, `#` a number, `**` any number of segments, and `@` the owner's
 * name, whose segment is put in *owner. */
static bool github_target_matches(const struct github_target *target, const char *pattern,
                                  const char **owner)
{
    return match_from(&target->segments, 0, pattern, owner);
}

#define REPO "repos/@/*"
#define ORG "orgs/@"

static const struct github_route api_routes[] = {
    {ON_ANY, "graphql", SCOPE_GRAPHQL, 0},
    {ON_POST, "markdown", SCOPE_READ, 0},
    {ON_POST, "markdown/raw", SCOPE_READ, 0},

    /* Taking part in anyone's project. */
    {ON_POST, REPO "/forks", SCOPE_FORK, 0},
    {ON_POST, REPO "/generate", SCOPE_TEMPLATE, 0},
    {ON_POST, REPO "/issues", SCOPE_ISSUE, 0},
    {ON_EDIT, REPO "/issues/#", SCOPE_ISSUE, 0},
    {ON_POST, REPO "/issues/#/comments", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/issues/#/reactions", SCOPE_ANYONE, 0},
    {ON_EDIT, REPO "/issues/comments/#", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/issues/comments/#/reactions", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls", SCOPE_ANYONE, 0},
    {ON_EDIT, REPO "/pulls/#", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls/#/comments", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls/#/comments/#/replies", SCOPE_ANYONE, 0},
    {ON_POST | ON_DELETE, REPO "/pulls/#/requested_reviewers", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls/#/requested_reviewers/rerequest", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls/#/reviews", SCOPE_ANYONE, 0},
    {ON_PUT | ON_DELETE, REPO "/pulls/#/reviews/#", SCOPE_ANYONE, 0}, /* deletes only a draft */
    {ON_POST, REPO "/pulls/#/reviews/#/events", SCOPE_ANYONE, 0},
    {ON_EDIT, REPO "/pulls/comments/#", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/pulls/comments/#/reactions", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/commits/*/comments", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/security-advisories/reports", SCOPE_ANYONE, 0},
    {ON_POST, REPO "/releases/generate-notes", SCOPE_READ, 0},
    {ON_PUT | ON_DELETE, REPO "/subscription", SCOPE_ANYONE, 0},
    {ON_PUT, REPO "/notifications", SCOPE_ANYONE, 0},
    {ON_WRITE, "notifications/**", SCOPE_ANYONE, 0},
    {ON_WRITE, "user/starred/*/*", SCOPE_ANYONE, 0},
    {ON_WRITE, "user/following/*", SCOPE_ANYONE, 0},
    {ON_POST, "gists/*/comments", SCOPE_ANYONE, 0},

    /* What needs a permit, on one's own repositories too. */
    {ON_WRITE, REPO "/dispatches", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, REPO "/actions/workflows/**", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_POST, REPO "/actions/runs/#/cancel", SCOPE_OWNER, 0},
    {ON_POST, REPO "/actions/runs/#/force-cancel", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/actions/runs/**", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, REPO "/actions/jobs/**", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, REPO "/*/*/rerequest", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, REPO "/deployments/**", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, "agents/" REPO "/tasks", SCOPE_OWNER, PERMIT_WORKFLOWS},
    {ON_WRITE, REPO "/releases/**", SCOPE_OWNER, PERMIT_RELEASES},
    {ON_WRITE, REPO "/pulls/*/merge", SCOPE_OWNER, PERMIT_MERGES},
    {ON_WRITE, REPO "/pulls/*/merge-async", SCOPE_OWNER, PERMIT_MERGES},
    {ON_WRITE, REPO "/pulls/*/update-branch", SCOPE_OWNER, PERMIT_MERGES},
    {ON_WRITE, REPO "/merges", SCOPE_OWNER, PERMIT_MERGES},
    {ON_DELETE, REPO, SCOPE_OWNER, PERMIT_DELETION},
    {ON_WRITE, REPO "/transfer", SCOPE_TRANSFER, PERMIT_DELETION},
    {ON_DELETE, ORG, SCOPE_OWNER, PERMIT_DELETION | PERMIT_ADMIN},
    {ON_DELETE, ORG "/packages/**", SCOPE_OWNER, PERMIT_DELETION},
    {ON_DELETE, "users/@/packages/**", SCOPE_OWNER, PERMIT_DELETION},
    {ON_DELETE, "user/packages/**", SCOPE_ACCOUNT, PERMIT_DELETION},
    {ON_WRITE, REPO "/keys/**", SCOPE_OWNER, PERMIT_KEYS},
    {ON_WRITE, REPO "/actions/runners/**", SCOPE_OWNER, PERMIT_KEYS},
    {ON_WRITE, ORG "/actions/runners/**", SCOPE_OWNER, PERMIT_KEYS},
    {ON_WRITE, "user/keys/**", SCOPE_ANYONE, PERMIT_KEYS},
    {ON_WRITE, "user/gpg_keys/**", SCOPE_ANYONE, PERMIT_KEYS},
    {ON_WRITE, "user/ssh_signing_keys/**", SCOPE_ANYONE, PERMIT_KEYS},
    {ON_READ, "copilot_internal/**/token", SCOPE_ANYONE, PERMIT_KEYS},

    {ON_EDIT, REPO, SCOPE_SETTINGS, 0},

    /* Everyday work. These come before the secrets, since a file may have any name. */
    {ON_WRITE, REPO "/contents/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/git/**", SCOPE_OWNER, 0},
    {ON_POST, REPO "/branches/**/rename", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/merge-upstream", SCOPE_OWNER, 0},
    {ON_POST, REPO "/issues/#/assignees", SCOPE_ASSIGNEES, 0},
    {ON_WRITE, REPO "/issues/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/pulls/comments/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/pulls/#/reviews/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/stacks", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/stacks/#/add", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/stacks/#/unstack", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/comments/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/labels/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/milestones/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/topics", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/statuses/*", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/actions/caches/**", SCOPE_OWNER, 0},
    {ON_WRITE, REPO "/actions/artifacts/#", SCOPE_OWNER, 0},
    {ON_POST, ORG "/repos", SCOPE_OWNER, 0},
    {ON_WRITE, ORG "/projectsv2/**", SCOPE_OWNER, 0},
    {ON_WRITE, "users/@/projectsv2/**", SCOPE_OWNER, 0},
    {ON_POST, "user/repos", SCOPE_ACCOUNT, 0},
    {ON_WRITE, "gists/**", SCOPE_ACCOUNT, 0},

    {ON_WRITE, REPO "/**/secrets/**", SCOPE_OWNER, PERMIT_SECRETS},
    {ON_WRITE, ORG "/*/secrets/**", SCOPE_OWNER, PERMIT_SECRETS},
    {ON_WRITE, ORG "/private-registries/**", SCOPE_OWNER, PERMIT_SECRETS},
    {ON_WRITE, "user/codespaces/secrets/**", SCOPE_ANYONE, PERMIT_SECRETS},
    /* An alert quotes the secret that leaked. */
    {ON_WRITE, REPO "/secret-scanning/alerts/**", SCOPE_OWNER, PERMIT_SECRETS},
    {ON_READ, "*/*/secret-scanning/alerts/**", SCOPE_ANYONE, PERMIT_SECRETS},
    {ON_READ, "repos/*/*/secret-scanning/alerts/**", SCOPE_ANYONE, PERMIT_SECRETS},

    /* A codespace is a machine outside the gate, with a token of its own. */
    {ON_WRITE, REPO "/**/codespaces", SCOPE_OWNER, PERMIT_UNSCOPED},
    {ON_WRITE, "user/codespaces/**", SCOPE_ANYONE, PERMIT_UNSCOPED},
    {ON_WRITE, "user/installations/**", SCOPE_ANYONE, PERMIT_ADMIN | PERMIT_UNSCOPED},

    {ON_WRITE, "app/**", SCOPE_LOGIN, 0},
    {ON_WRITE, "app-manifests/**", SCOPE_LOGIN, 0},
    {ON_WRITE, "applications/**", SCOPE_LOGIN, 0},
    {ON_WRITE, "authorizations/**", SCOPE_LOGIN, 0},
    {ON_WRITE, "credentials/**", SCOPE_LOGIN, 0},
    {ON_WRITE, "installation/**", SCOPE_LOGIN, 0},

    /* All else that has an owner, what GitHub adds later included. */
    {ON_WRITE, REPO "/**", SCOPE_OWNER, PERMIT_ADMIN},
    {ON_WRITE, ORG "/**", SCOPE_OWNER, PERMIT_ADMIN},
    {ON_WRITE, "users/@/**", SCOPE_OWNER, PERMIT_ADMIN},
    {ON_WRITE, "user/**", SCOPE_ACCOUNT, PERMIT_ADMIN},
};

static const struct github_route upload_routes[] = {
    {ON_POST, "user-attachments/assets", SCOPE_ANYONE, 0},
    {ON_WRITE, REPO "/releases/#/assets", SCOPE_OWNER, PERMIT_RELEASES},
};

/* The repository's segment covers NAME, NAME.git and NAME.wiki.git alike. */
static const struct github_route web_routes[] = {
    {ON_ANY, "login/**", SCOPE_LOGIN, 0},
    {ON_ANY, "session", SCOPE_LOGIN, 0},
    {ON_ANY, "sessions/**", SCOPE_LOGIN, 0},
    {ON_READ, "@/*/info/refs", SCOPE_REFS, 0},
    {ON_POST, "*/*/git-upload-pack", SCOPE_READ, 0},
    {ON_POST, "@/*/git-receive-pack", SCOPE_OWNER, 0},
    {ON_POST, "@/*/info/lfs/objects/batch", SCOPE_LFS, 0},
    {ON_POST, "*/*/info/lfs/locks/verify", SCOPE_READ, 0},
    {ON_POST, "@/*/info/lfs/locks/**", SCOPE_OWNER, 0},
};

/* Only its author can push to a gist. */
static const struct github_route gist_routes[] = {
    {ON_POST, "*/git-upload-pack", SCOPE_READ, 0},
    {ON_POST, "*/git-receive-pack", SCOPE_ACCOUNT, 0},
};

static const struct github_route storage_routes[] = {
    {ON_POST, "@/*/objects/*/verify", SCOPE_OWNER, 0},
};

static const struct {
    enum github_host host;
    const struct github_route *rows;
    size_t count;
} tables[] = {
    {GITHUB_API, api_routes, COUNT(api_routes)},
    {GITHUB_UPLOADS, upload_routes, COUNT(upload_routes)},
    {GITHUB_WEB, web_routes, COUNT(web_routes)},
    {GITHUB_GIST, web_routes, COUNT(web_routes)},
    {GITHUB_GIST, gist_routes, COUNT(gist_routes)},
    {GITHUB_STORAGE, storage_routes, COUNT(storage_routes)},
};

const struct github_route *github_route_find(enum github_host host, enum route_method method,
                                             const struct github_target *target, const char **owner)
{
    for (size_t t = 0; t < COUNT(tables); t++) {
        for (size_t i = 0; tables[t].host == host && i < tables[t].count; i++) {
            const struct github_route *row = &tables[t].rows[i];
            if ((row->methods & method) && github_target_matches(target, row->pattern, owner))
                return row;
        }
    }
    return NULL;
}
