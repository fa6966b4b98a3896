#include "policy/github/wall.h"

#include "policy/github/graphql.h"
#include "policy/github/routes.h"
#include "policy/policy.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Which hosts are GitHub's. */

#define LFS_BUCKET "github-cloud.s3.amazonaws.com"
#define ACTIONS_BUCKETS "productionresultssa[0-9]*.blob.core.windows.net"

static const struct {
    const char *name;
    enum github_host kind;
} hosts[] = {
    {"github.com", GITHUB_WEB},
    {"www.github.com", GITHUB_WEB},
    {"api.github.com", GITHUB_API},
    {"uploads.github.com", GITHUB_UPLOADS},
    {"gist.github.com", GITHUB_GIST},
    {"codeload.github.com", GITHUB_FILES},
    {"raw.githubusercontent.com", GITHUB_FILES},
    {"gist.githubusercontent.com", GITHUB_FILES},
    {"media.githubusercontent.com", GITHUB_FILES},
    {"maven.pkg.github.com", GITHUB_FILES},
    {"npm.pkg.github.com", GITHUB_FILES},
    {"nuget.pkg.github.com", GITHUB_FILES},
    {"rubygems.pkg.github.com", GITHUB_FILES},
    {"lfs.github.com", GITHUB_STORAGE},
    {LFS_BUCKET, GITHUB_BUCKET},
};

enum github_host github_host_of(const char *host)
{
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (str_eq(host, hosts[i].name))
            return hosts[i].kind;
    if (fnmatch(ACTIONS_BUCKETS, host, 0) == 0)
        return GITHUB_BUCKET;
    /* They share their servers, so a tunnel to any of them would reach the rest. */
    return authority_is_subdomain(host, "github.com") ||
                   authority_is_subdomain(host, "githubusercontent.com")
               ? GITHUB_OTHER
               : GITHUB_ELSEWHERE;
}

bool github_gets_token(const char *host)
{
    enum github_host kind = github_host_of(host);
    return kind != GITHUB_ELSEWHERE && kind != GITHUB_STORAGE && kind != GITHUB_OTHER &&
           kind != GITHUB_BUCKET;
}

bool github_check_connection(const char *host, unsigned port, bool tls, struct buf *why)
{
    if (github_host_of(host) == GITHUB_ELSEWHERE || (tls && port == 443))
        return true;
    buf_addf(why,
             "The sandbox reaches %s only over HTTPS on port 443, where the gate can check each "
             "request. Use an https:// address.",
             host);
    return false;
}

/* Permits and owners. */

static const struct {
    enum github_permit bit;
    const char *name, *action;
} permit_rows[] = {
    {PERMIT_WORKFLOWS, "workflows", "start workflows"},
    {PERMIT_RELEASES, "releases", "make or change releases"},
    {PERMIT_SECRETS, "secrets", "handle secrets"},
    {PERMIT_KEYS, "keys", "make or remove keys"},
    {PERMIT_MERGES, "merges", "merge"},
    {PERMIT_DELETION, "deletion", "delete or transfer a repository or a package"},
    {PERMIT_ADMIN, "admin", "change settings or access"},
    {PERMIT_UNSCOPED, "unscoped", "write where the gate cannot tell the owner"},
};

bool github_check_permit(char *item, struct err *err)
{
    OWNED_BUF struct buf names = {0};
    str_lower(item);
    for (size_t i = 0; i < COUNT(permit_rows); i++) {
        if (str_eq(item, permit_rows[i].name))
            return true;
        buf_addf(&names, " %s", permit_rows[i].name);
    }
    err_usage(err, "there is no permit \"%.120s\"", item);
    return err_hint(err, "Give any of:%s.", names.data);
}

bool github_check_owner(char *item, struct err *err)
{
    if (*item == '@')
        memmove(item, item + 1, strlen(item));
    if (account_name_is_valid(item))
        return true;
    err_usage(err, "\"%.120s\" is not a GitHub user or organisation",
              strchr(item, '@') ? "an address" : item);
    return err_hint(err, "Give each owner's name alone, such as octocat.");
}

bool github_refuse(struct buf *why, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    buf_add_printable(why, text, strlen(text));
    return false;
}

bool github_has_permits(const struct github_wall *wall, unsigned permits, struct buf *why)
{
    OWNED_STRS struct strs missing = {0};
    const char *action = NULL;
    for (size_t i = 0; i < COUNT(permit_rows); i++) {
        if ((permits & permit_rows[i].bit) && !strs_has(wall->permits, permit_rows[i].name)) {
            strs_add(&missing, permit_rows[i].name);
            action = action ? action : permit_rows[i].action;
        }
    }
    if (!action)
        return true;
    OWNED char *names = strs_join(&missing, " ");
    return github_refuse(why,
                         "The sandbox may not %s on GitHub. To allow it, run `sandbox config add "
                         "SANDBOX_GITHUB_PERMIT %s` on the host.",
                         action, names);
}

bool github_has_owner(const struct github_wall *wall, const char *owner, struct buf *why)
{
    for (size_t i = 0; i < wall->owners->count; i++)
        if (strcasecmp(owner, wall->owners->items[i]) == 0)
            return true;
    if (!account_name_is_valid(owner))
        return github_refuse(why,
                             "The gate cannot tell which GitHub owner this writes to. Name one "
                             "that is in SANDBOX_PUSH_OWNERS.");
    return github_refuse(why,
                         "The sandbox may not write to %s on GitHub. Work in a fork, or run "
                         "`sandbox config add SANDBOX_PUSH_OWNERS %s` on the host.",
                         owner, owner);
}

bool github_has_account(const struct github_wall *wall, struct buf *why)
{
    if (!wall->account || !*wall->account)
        return github_refuse(why, "The sandbox has no GitHub account. Run `gh auth login` and "
                                  "`sandbox up` on the host.");
    return github_has_owner(wall, wall->account, why);
}

/* A user's id starts in one of these ways, and an agent's login has one of these parts. */
bool github_may_name_agent(json_t *value, bool is_id)
{
    const char *text = json_string_value(value);
    if (text && is_id)
        return !str_starts(text, "U_") && !str_starts(text, "MDQ6VXNlc");
    if (text)
        return str_matches_any("*copilot* *\\[bot]* *-code-agent*", text, FNM_CASEFOLD);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (github_may_name_agent(json_array_get(value, i), is_id))
            return true;
    return value && !json_is_null(value) && !json_is_array(value);
}

/* A request's headers and parameters: whose credentials they carry, and whether they could make
 * GitHub read the request otherwise than the gate does. Each refusal adds a line to `why`. */

enum {
    USER_NAME_MAX = 39, /* every token is longer */
    TOKEN_TAIL_MIN = 30,
};

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* They replace the method, the path or the host, or end the gate's view of the connection. */
static const char *const overriding_headers[] = {
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-method",
    "x-original-url",
    "x-original-uri",
    "x-rewrite-url",
    "x-forwarded-host",
    "x-forwarded-uri",
    "x-forwarded-prefix",
    "x-host",
    "forwarded",
    "upgrade",
};
static const char *const single_headers[] = {"authorization", "content-type", "content-encoding"};
/* What GitHub sets for a visitor who is not logged in. */
static const char *const anonymous_cookies[] = {
    "_gh_sess",   "_octo", "_device_id", "logged_in", "color_mode", "preferred_color_mode",
    "cpu_bucket", "tz",
};
static const char *const credential_parameters[] = {
    "access_token",  "oauth_token",   "bearer_token", "private_token",
    "refresh_token", "client_secret", "password",
};
static const char *const token_prefixes[] = {"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"};

/* Many servers take _ for - in a header's name. */
static bool is_named(const struct github_header *header, const char *name)
{
    const char *at = header->name;
    while (*name && (*at == '_' ? '-' : tolower((unsigned char)*at)) == *name) {
        at++;
        name++;
    }
    return !*at && !*name;
}

static size_t count_headers(const struct github_request *request, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < request->header_count; i++)
        count += is_named(&request->headers[i], name);
    return count;
}

static const char *header_value(const struct github_request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return request->headers[i].value;
    return "";
}

static bool holds_token(const char *text)
{
    for (size_t i = 0; i < COUNT(token_prefixes); i++)
        for (const char *at = text; (at = strstr(at, token_prefixes[i])); at++)
            if ((at == text || !isalnum((unsigned char)at[-1])) &&
                strspn(at + strlen(token_prefixes[i]), WORD_CHARACTERS) >= TOKEN_TAIL_MIN)
                return true;
    return false;
}

static bool refuse_credentials(struct buf *why, const char *place)
{
    return github_refuse(why,
                         "The sandbox may not bring credentials of its own to GitHub, and this "
                         "request has some in %s. Use the login that git and gh already have; to "
                         "change it, run `sandbox account use LOGIN` on the host.",
                         place);
}

/* GitHub takes a token in either half, so the other half must not be able to hold one. */
static bool is_basic_placeholder(const char *encoded, const char *placeholder)
{
    const char *password;
    OWNED char *user = url_decode_basic_auth(encoded, &password);
    if (!user)
        return false;
    if (str_eq(user, placeholder))
        return !*password || str_eq(password, "x-oauth-basic") || str_eq(password, placeholder);
    return str_eq(password, placeholder) && strlen(user) <= USER_NAME_MAX;
}

static bool has_scheme(const char *value, const char *scheme)
{
    return strncasecmp(value, scheme, strlen(scheme)) == 0 && value[strlen(scheme)] == ' ';
}

static bool is_ours(const char *value, const char *placeholder, enum github_host host)
{
    const char *rest = value + strcspn(value, " ");
    rest += strspn(rest, " ");
    if (host == GITHUB_STORAGE && has_scheme(value, "RemoteAuth"))
        return !holds_token(rest);
    if (!placeholder || !*placeholder)
        return false;
    if (has_scheme(value, "Basic"))
        return is_basic_placeholder(rest, placeholder);
    return (has_scheme(value, "token") || has_scheme(value, "Bearer")) && str_eq(rest, placeholder);
}

static bool is_anonymous(const char *header)
{
    OWNED_STRS struct strs cookies = {0};
    strs_split(&cookies, header, ";, \t");
    for (size_t i = 0; i < cookies.count; i++) {
        bool known = false;
        cookies.items[i][strcspn(cookies.items[i], "=")] = '\0';
        for (size_t k = 0; k < COUNT(anonymous_cookies); k++)
            known |= str_eq(cookies.items[i], anonymous_cookies[k]);
        if (!known)
            return false;
    }
    return true;
}

static bool check_header(const struct github_wall *wall, const struct github_header *header,
                         enum github_host host, struct buf *why)
{
    for (size_t i = 0; i < COUNT(overriding_headers); i++)
        if (is_named(header, overriding_headers[i]))
            return github_refuse(why,
                                 "The gate does not pass the header %s to GitHub. Leave it out.",
                                 overriding_headers[i]);
    if (is_named(header, "authorization"))
        return is_ours(header->value, wall->placeholder, host) ||
               refuse_credentials(why, "its Authorization header");
    if (is_named(header, "cookie") && !is_anonymous(header->value))
        return refuse_credentials(why, "a cookie");
    if (is_named(header, "x-github-otp") || holds_token(header->value))
        return refuse_credentials(why, "a header");
    /* A header that Connection names is dropped on the way. */
    if (is_named(header, "connection") && strcasestr(header->value, "content"))
        return github_refuse(why, "The Connection header may not name the body's headers.");
    return true;
}

static bool github_check_headers(const struct github_wall *wall,
                                 const struct github_request *request, struct buf *why)
{
    enum github_host host = github_host_of(request->host);
    for (size_t i = 0; i < COUNT(single_headers); i++)
        if (count_headers(request, single_headers[i]) > 1)
            return github_refuse(why, "The request has two %s headers. Send one.",
                                 single_headers[i]);
    for (size_t i = 0; i < request->header_count; i++)
        if (!check_header(wall, &request->headers[i], host, why))
            return false;
    return true;
}

/* `parameters` are as form_parse gives them, from the query or from a body. */
static bool github_check_parameters(const struct strs *parameters, enum github_host host,
                                    struct buf *why)
{
    if (strs_value(parameters, "_method"))
        return github_refuse(why,
                             "The gate does not pass the parameter _method to GitHub. Send the "
                             "request with that method.");
    /* GitHub's redirects to a private file carry a `token` that is good for that file alone. */
    bool found = host != GITHUB_FILES && host != GITHUB_OTHER && strs_value(parameters, "token");
    for (size_t i = 0; i < COUNT(credential_parameters); i++)
        found |= strs_value(parameters, credential_parameters[i]) != NULL;
    for (size_t i = 0; i < parameters->count; i++)
        found |= holds_token(parameters->items[i]);
    return !found || refuse_credentials(why, "its parameters");
}

/* Whether a server could read the body as a form. */
static bool github_body_is_form(const struct github_request *request)
{
    const char *type = header_value(request, "content-type");
    return !isalpha((unsigned char)*type) || strcasestr(type, "form") ||
           strcasestr(type, "multipart");
}

/* Whether the body's bytes are its text: not compressed, in parts or in another character set. */
static bool github_check_body_readable(const struct github_request *request, struct buf *why)
{
    const char *type = header_value(request, "content-type");
    if ((count_headers(request, "content-encoding") &&
         strcasecmp(header_value(request, "content-encoding"), "identity") != 0) ||
        strcasestr(type, "multipart") ||
        (strcasestr(type, "charset") && !strcasestr(type, "utf-8")))
        return github_refuse(why, "The gate has to read this request's body. Send it as JSON in "
                                  "UTF-8, uncompressed.");
    return true;
}

/* The verdict. */

/* One request, as far as it has been read. */
struct request_check {
    const struct github_wall *wall;
    const struct github_request *request;
    enum github_host host;
    enum route_method method;
    struct github_target target;
    const struct github_route *route;
    const char *owner;
    struct github_write *write;
    struct buf *why;
};

/* What decides a verdict when the body holds it, and so may not come by another way as well. */
static const char *const deciding_names[] = {
    "query",    "variables", "organization",     "org",     "owner",      "new_owner", "operation",
    "assignee", "assignees", "agent_assignment", "private", "visibility",
};

static bool read_method(struct request_check *check)
{
    static const struct {
        const char *name;
        enum route_method method;
    } methods[] = {
        {"GET", ON_READ}, {"HEAD", ON_READ},   {"OPTIONS", ON_READ},  {"POST", ON_POST},
        {"PUT", ON_PUT},  {"PATCH", ON_PATCH}, {"DELETE", ON_DELETE},
    };
    for (size_t i = 0; i < COUNT(methods); i++) {
        if (str_eq(check->request->method, methods[i].name)) {
            check->method = methods[i].method;
            return true;
        }
    }
    return github_refuse(check->why, "The gate does not pass this method to GitHub.");
}

/* An escape could move a segment's end. That is harmless only in the free part of a path that
 * stays with its owner however it is read: a file's, a branch's or a label's name. */
static bool is_read_alike(const struct request_check *check)
{
    const struct github_target *target = &check->target;
    if (check->method == ON_READ || !check->route)
        return true;
    const char *pattern = check->route->pattern, *free_part = strstr(pattern, "**");
    size_t fixed = target->segments.count;
    if (free_part && check->route->scope == SCOPE_OWNER)
        for (fixed = 0; pattern < free_part; pattern++)
            fixed += *pattern == '/';
    return !target->odd && target->plain >= fixed;
}

static bool read_target(struct request_check *check)
{
    if (github_target_parse(check->request->target, &check->target)) {
        check->route = github_route_find(check->host, check->method, &check->target, &check->owner);
        if (is_read_alike(check))
            return github_check_parameters(&check->target.query, check->host, check->why);
    }
    return github_refuse(check->why, "This path can be read in more than one way. Write it with no "
                                     "dot segment, doubled slash or needless escape.");
}

static bool is_fetch(const struct strs *query)
{
    for (size_t i = 0; i < query->count; i++)
        if (str_starts(query->items[i], "service=") &&
            !str_eq(query->items[i], "service=git-upload-pack"))
            return false;
    return true;
}

static bool check_read(const struct request_check *check)
{
    const struct github_request *request = check->request;
    const struct strs *segments = &check->target.segments;
    bool graphql = segments->count && segments->count <= 2 &&
                   str_starts(segments->items[segments->count - 1], "graphql");
    if (graphql && check->host == GITHUB_API &&
        (strs_value(&check->target.query, "query") || request->has_body))
        return github_refuse(check->why, "The gate passes GraphQL only in the body of a POST.");
    return true;
}

/* All that can be said without the body. */
static bool check_route(const struct request_check *check)
{
    const struct github_route *route = check->route;
    const struct github_wall *wall = check->wall;
    struct buf *why = check->why;
    if (check->method == ON_READ && !check_read(check))
        return false;
    if (!route)
        return check->method == ON_READ ||
               github_refuse(why,
                             "The gate cannot tell which GitHub owner this writes to. Use git, "
                             "or a path of the API that names one in SANDBOX_PUSH_OWNERS.");
    if (route->scope == SCOPE_LOGIN)
        return github_refuse(why, "The sandbox may not log in to GitHub, or make or revoke tokens. "
                                  "Log in on the host, and run `sandbox up` there.");
    bool owned = route->scope == SCOPE_OWNER || route->scope == SCOPE_TRANSFER ||
                 route->scope == SCOPE_ASSIGNEES || route->scope == SCOPE_SETTINGS ||
                 (route->scope == SCOPE_REFS && !is_fetch(&check->target.query));
    if (owned && !github_has_owner(wall, check->owner, why))
        return false;
    if (route->scope == SCOPE_ACCOUNT && !github_has_account(wall, why))
        return false;
    return github_has_permits(wall, route->permits, why);
}

static bool body_decides(const struct request_check *check)
{
    if (check->method == ON_READ)
        return false;
    enum route_scope scope = check->route->scope;
    return scope == SCOPE_FORK || scope == SCOPE_TEMPLATE || scope == SCOPE_TRANSFER ||
           scope == SCOPE_LFS || scope == SCOPE_GRAPHQL || scope == SCOPE_ISSUE ||
           scope == SCOPE_ASSIGNEES || scope == SCOPE_SETTINGS;
}

/* GitHub reads JSON that is labelled as a form, as curl labels it, but may read the form too. */
static bool may_be_form(const struct request_check *check)
{
    return check->method != ON_READ && (check->host == GITHUB_API || body_decides(check)) &&
           github_body_is_form(check->request);
}

static bool has_deciding_name(const struct strs *parameters)
{
    for (size_t i = 0; i < COUNT(deciding_names); i++)
        if (strs_value(parameters, deciding_names[i]))
            return true;
    return false;
}

static bool check_form(const struct request_check *check)
{
    OWNED_STRS struct strs form = {0};
    if (may_be_form(check))
        form_parse(check->request->body, check->request->body_length, &form);
    bool is_ambiguous = body_decides(check) &&
                        (has_deciding_name(&form) || has_deciding_name(&check->target.query));
    if (is_ambiguous)
        (void)github_refuse(check->why, "The gate reads this request's parameters from JSON only.");
    if (!is_ambiguous && github_check_parameters(&form, check->host, check->why))
        return true;
    return github_refuse(check->why, " Label a JSON body with Content-Type: application/json.");
}

static bool names_owner(json_t *body, const char *member)
{
    json_t *value = json_object_get(body, member);
    return value && !json_is_null(value) && !str_eq(json_string_value(value), "");
}

static bool check_named_owner(const struct request_check *check, json_t *body, const char *member)
{
    return github_has_owner(check->wall, json_text_at(body, member), check->why);
}

/* An agent that is assigned an issue starts in the cloud, and pushes. So this takes what the
 * agents' own route does. */
static bool check_assignees(const struct request_check *check, json_t *body)
{
    json_t *task = json_object_get(body, "agent_assignment");
    if ((!task || json_is_null(task)) &&
        !github_may_name_agent(json_object_get(body, "assignee"), false) &&
        !github_may_name_agent(json_object_get(body, "assignees"), false))
        return true;
    const char *target = json_text_at(task, "target_repo");
    OWNED char *other = str_ndup(target, strcspn(target, "/"));
    return (github_has_owner(check->wall, check->owner, check->why) &&
            (!names_owner(task, "target_repo") ||
             github_has_owner(check->wall, other, check->why)) &&
            github_has_permits(check->wall, PERMIT_WORKFLOWS, check->why)) ||
           github_refuse(check->why, " " GITHUB_ASSIGNS_AGENT);
}

static bool check_json(const struct request_check *check, json_t *body)
{
    switch (check->route->scope) {
    case SCOPE_FORK:
        return (!names_owner(body, "org") || check_named_owner(check, body, "org")) &&
               (!names_owner(body, "organization") ||
                check_named_owner(check, body, "organization"));
    case SCOPE_TEMPLATE:
        return names_owner(body, "owner") ? check_named_owner(check, body, "owner")
                                          : github_has_account(check->wall, check->why);
    case SCOPE_TRANSFER:
        return check_named_owner(check, body, "new_owner");
    case SCOPE_LFS:
        return str_eq(json_text_at(body, "operation"), "download") ||
               github_has_owner(check->wall, check->owner, check->why);
    case SCOPE_ISSUE:
    case SCOPE_ASSIGNEES:
        return check_assignees(check, body);
    case SCOPE_SETTINGS:
        return (!json_object_get(body, "private") && !json_object_get(body, "visibility")) ||
               github_has_permits(check->wall, PERMIT_ADMIN, check->why);
    default:
        return github_mutations_allowed(check->wall, body, &check->write->mutations, check->why);
    }
}

static bool check_body(const struct request_check *check)
{
    const struct github_request *request = check->request;
    if (request->body_length > GITHUB_BODY_MAX)
        return github_refuse(check->why,
                             "The gate has to read this body, and reads at most %d MiB.",
                             GITHUB_BODY_MAX >> 20);
    if (!check_form(check))
        return false;
    if (!body_decides(check))
        return true;
    OWNED_JSON json_t *body =
        request->body_length
            ? json_loadb(request->body, request->body_length,
                         JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY, NULL)
            : json_null();
    if (!json_is_object(body) && !json_is_null(body))
        return github_refuse(check->why, "The gate has to read this request's body. Send one JSON "
                                         "object that has no member twice.");
    return check_json(check, body);
}

/* Their links are signed in ways of their own, and no credential of the account's goes there. */
static bool check_bucket(struct request_check *check)
{
    if (!read_method(check))
        return false;
    return check->method == ON_READ ||
           (check->method == ON_PUT && str_eq(check->request->host, LFS_BUCKET)) ||
           github_refuse(check->why, "The sandbox may only read from %s.", check->request->host);
}

static bool is_write(const struct request_check *check)
{
    enum route_scope scope = check->route ? check->route->scope : SCOPE_OWNER;
    if (scope == SCOPE_GRAPHQL)
        return check->write->mutations.count > 0;
    return check->method != ON_READ && check->host != GITHUB_STORAGE && scope != SCOPE_READ &&
           scope != SCOPE_LFS;
}

static enum github_verdict decide(struct request_check *check)
{
    const struct github_request *request = check->request;
    if (check->host == GITHUB_BUCKET)
        return check_bucket(check) ? GITHUB_ALLOW : GITHUB_REFUSE;
    if (!github_check_headers(check->wall, request, check->why) || !read_method(check) ||
        !read_target(check) || !check_route(check))
        return GITHUB_REFUSE;
    if (!body_decides(check) && !(may_be_form(check) && request->has_body))
        return GITHUB_ALLOW;
    if (!github_check_body_readable(request, check->why))
        return GITHUB_REFUSE;
    if (!request->body)
        return GITHUB_NEEDS_BODY;
    return check_body(check) ? GITHUB_ALLOW : GITHUB_REFUSE;
}

enum github_verdict github_check_request(const struct github_wall *wall,
                                         const struct github_request *request, struct buf *why)
{
    struct github_write unwanted = {0};
    struct request_check check = {.wall = wall,
                                  .request = request,
                                  .host = github_host_of(request->host),
                                  .write = request->write ? request->write : &unwanted,
                                  .why = why};
    enum github_verdict verdict = decide(&check);
    check.write->is_write = verdict == GITHUB_ALLOW && is_write(&check);
    github_target_free(&check.target);
    strs_free(&unwanted.mutations);
    return verdict;
}

/* Each command is a pkt-line: four hexadecimal digits of length, two object ids, and the ref. */
void github_pushed_refs(const struct buf *start, struct strs *refs)
{
    for (size_t at = 0, length; at + 4 <= start->len; at += length) {
        OWNED char *digits = str_ndup(start->data + at, 4);
        length = strtoul(digits, NULL, 16);
        if (length <= 4 || length > start->len - at)
            return;
        OWNED char *line = str_ndup(start->data + at + 4, length - 4);
        OWNED_STRS struct strs words = {0};
        strs_split(&words, line, " \n");
        if (words.count == 3)
            strs_add(refs, words.items[2]);
    }
}
