#include "policy/github/wall.h"

#include "policy/github/headers.h"
#include "policy/github/mutations.h"
#include "policy/github/permits.h"
#include "policy/github/routes.h"

#include <string.h>

/* One request, as far as it has been read. */
struct request_check {
    const struct github_wall *wall;
    const struct github_request *request;
    enum github_host host;
    enum route_method method;
    struct github_target target;
    const struct github_route *route;
    const char *owner;
    struct buf *why;
};

/* What decides a verdict when the body holds it, and so may not come by another way as well. */
static const char *const deciding_names[] = {
    "query", "variables", "organization", "org", "owner", "new_owner", "operation",
};

static bool read_method(struct request_check *request_check)
{
    static const struct {
        const char *name;
        enum route_method method;
    } methods[] = {
        {"GET", ON_READ}, {"HEAD", ON_READ},   {"OPTIONS", ON_READ},  {"POST", ON_POST},
        {"PUT", ON_PUT},  {"PATCH", ON_PATCH}, {"DELETE", ON_DELETE},
    };
    for (size_t i = 0; i < COUNT(methods); i++) {
        if (str_eq(request_check->request->method, methods[i].name)) {
            request_check->method = methods[i].method;
            return true;
        }
    }
    return github_refuse(request_check->why, "The gate does not pass this method to GitHub.");
}

/* An escape could move a segment's end. That is harmless only in the free part of a path that
 * stays with its owner however it is read: a file's, a branch's or a label's name. */
static bool is_read_alike(const struct request_check *request_check)
{
    const struct github_target *target = &request_check->target;
    if (request_check->method == ON_READ || !request_check->route)
        return true;
    const char *pattern = request_check->route->pattern, *free_part = strstr(pattern, "**");
    size_t fixed = target->segments.count;
    if (free_part && request_check->route->scope == SCOPE_OWNER)
        for (fixed = 0; pattern < free_part; pattern++)
            fixed += *pattern == '/';
    return !target->odd && target->plain >= fixed;
}

static bool read_target(struct request_check *request_check)
{
    if (github_target_parse(request_check->request->target, &request_check->target)) {
        request_check->route = github_route_find(request_check->host, request_check->method,
                                                 &request_check->target, &request_check->owner);
        if (is_read_alike(request_check))
            return github_check_parameters(&request_check->target.query, request_check->host,
                                           request_check->why);
    }
    return github_refuse(request_check->why,
                         "This path can be read in more than one way. Write it with no "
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

static bool check_read(const struct request_check *request_check)
{
    const struct github_request *request = request_check->request;
    const struct strs *segments = &request_check->target.segments;
    bool graphql = segments->count && segments->count <= 2 &&
                   str_starts(segments->items[segments->count - 1], "graphql");
    if (graphql && request_check->host == GITHUB_API &&
        (strs_value(&request_check->target.query, "query") || request->has_body))
        return github_refuse(request_check->why,
                             "The gate passes GraphQL only in the body of a POST.");
    return true;
}

/* All that can be said without the body. */
static bool check_route(const struct request_check *request_check)
{
    const struct github_route *route = request_check->route;
    const struct github_wall *wall = request_check->wall;
    struct buf *why = request_check->why;
    if (request_check->method == ON_READ && !check_read(request_check))
        return false;
    if (!route)
        return request_check->method == ON_READ ||
               github_refuse(why,
                             "The gate cannot tell which GitHub owner this writes to. Use git, "
                             "or a path of the API that names one in SANDBOX_PUSH_OWNERS.");
    if (route->scope == SCOPE_LOGIN)
        return github_refuse(why, "The sandbox may not log in to GitHub, or make or revoke tokens. "
                                  "Log in on the host, and run `sandbox up` there.");
    bool owned = route->scope == SCOPE_OWNER || route->scope == SCOPE_TRANSFER ||
                 (route->scope == SCOPE_REFS && !is_fetch(&request_check->target.query));
    return (!owned || github_has_owner(wall, request_check->owner, why)) &&
           (route->scope != SCOPE_ACCOUNT || github_has_account(wall, why)) &&
           github_has_permits(wall, route->permits, why);
}

static bool body_decides(const struct request_check *request_check)
{
    if (request_check->method == ON_READ)
        return false;
    enum route_scope scope = request_check->route->scope;
    return scope == SCOPE_FORK || scope == SCOPE_TEMPLATE || scope == SCOPE_TRANSFER ||
           scope == SCOPE_LFS || scope == SCOPE_GRAPHQL;
}

/* GitHub reads JSON that is labelled as a form, as curl labels it, but may read the form too. */
static bool may_be_form(const struct request_check *request_check)
{
    return request_check->method != ON_READ &&
           (request_check->host == GITHUB_API || body_decides(request_check)) &&
           github_body_is_form(request_check->request);
}

static bool has_deciding_name(const struct strs *parameters)
{
    for (size_t i = 0; i < COUNT(deciding_names); i++)
        if (strs_value(parameters, deciding_names[i]))
            return true;
    return false;
}

static bool check_form(const struct request_check *request_check)
{
    OWNED_STRS struct strs form = {0};
    if (may_be_form(request_check))
        form_parse(request_check->request->body, request_check->request->body_length, &form);
    bool twofold = body_decides(request_check) &&
                   (has_deciding_name(&form) || has_deciding_name(&request_check->target.query));
    if (twofold)
        (void)github_refuse(request_check->why,
                            "The gate reads this request's parameters from JSON only.");
    if (!twofold && github_check_parameters(&form, request_check->host, request_check->why))
        return true;
    return github_refuse(request_check->why,
                         " Label a JSON body with Content-Type: application/json.");
}

static bool names_owner(json_t *body, const char *member)
{
    json_t *value = json_object_get(body, member);
    return value && !json_is_null(value) && !str_eq(json_string_value(value), "");
}

static bool check_named_owner(const struct request_check *request_check, json_t *body,
                              const char *member)
{
    return github_has_owner(request_check->wall, json_text_at(body, member), request_check->why);
}

static bool check_json(const struct request_check *request_check, json_t *body)
{
    switch (request_check->route->scope) {
    case SCOPE_FORK:
        return (!names_owner(body, "org") || check_named_owner(request_check, body, "org")) &&
               (!names_owner(body, "organization") ||
                check_named_owner(request_check, body, "organization"));
    case SCOPE_TEMPLATE:
        return names_owner(body, "owner")
                   ? check_named_owner(request_check, body, "owner")
                   : github_has_account(request_check->wall, request_check->why);
    case SCOPE_TRANSFER:
        return check_named_owner(request_check, body, "new_owner");
    case SCOPE_LFS:
        return str_eq(json_text_at(body, "operation"), "download") ||
               github_has_owner(request_check->wall, request_check->owner, request_check->why);
    default:
        return github_mutations_allowed(request_check->wall, body, request_check->why);
    }
}

static bool check_body(const struct request_check *request_check)
{
    const struct github_request *request = request_check->request;
    if (request->body_length > GITHUB_BODY_MAX)
        return github_refuse(request_check->why,
                             "The gate has to read this body, and reads at most %d MiB.",
                             GITHUB_BODY_MAX >> 20);
    if (!check_form(request_check))
        return false;
    if (!body_decides(request_check))
        return true;
    OWNED_JSON json_t *body =
        request->body_length
            ? json_loadb(request->body, request->body_length,
                         JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY, NULL)
            : json_null();
    if (!json_is_object(body) && !json_is_null(body))
        return github_refuse(request_check->why,
                             "The gate has to read this request's body. Send one JSON "
                             "object that has no member twice.");
    return check_json(request_check, body);
}

static enum github_verdict decide(struct request_check *request_check)
{
    const struct github_request *request = request_check->request;
    if (!github_check_headers(request_check->wall, request, request_check->why) ||
        !read_method(request_check) || !read_target(request_check) || !check_route(request_check))
        return GITHUB_REFUSE;
    if (!body_decides(request_check) && !(may_be_form(request_check) && request->has_body))
        return GITHUB_ALLOW;
    if (!github_check_body_readable(request, request_check->why))
        return GITHUB_REFUSE;
    if (!request->body)
        return GITHUB_NEEDS_BODY;
    return check_body(request_check) ? GITHUB_ALLOW : GITHUB_REFUSE;
}

enum github_verdict github_check_request(const struct github_wall *wall,
                                         const struct github_request *request, struct buf *why)
{
    struct request_check request_check = {
        .wall = wall, .request = request, .host = github_host_of(request->host), .why = why};
    enum github_verdict verdict = decide(&request_check);
    github_target_free(&request_check.target);
    return verdict;
}
