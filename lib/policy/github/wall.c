#include "policy/github/wall.h"

#include "policy/github/envelope.h"
#include "policy/github/mutations.h"
#include "policy/github/permits.h"
#include "policy/github/routes.h"

#include <string.h>

/* One request, as far as it has been read. */
struct inquiry {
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

static bool read_method(struct inquiry *inquiry)
{
    static const struct {
        const char *name;
        enum route_method method;
    } methods[] = {
        {"GET", ON_READ}, {"HEAD", ON_READ},   {"OPTIONS", ON_READ},  {"POST", ON_POST},
        {"PUT", ON_PUT},  {"PATCH", ON_PATCH}, {"DELETE", ON_DELETE},
    };
    for (size_t i = 0; i < COUNT(methods); i++) {
        if (str_eq(inquiry->request->method, methods[i].name)) {
            inquiry->method = methods[i].method;
            return true;
        }
    }
    return wall_refuse(inquiry->why, "The gate does not pass this method to GitHub.");
}

/* An escape could move a segment's end. That is harmless only in the free part of a path that
 * stays with its owner however it is read: a file's, a branch's or a label's name. */
static bool is_read_alike(const struct inquiry *inquiry)
{
    const struct github_target *target = &inquiry->target;
    if (inquiry->method == ON_READ || !inquiry->route)
        return true;
    const char *pattern = inquiry->route->pattern, *free_part = strstr(pattern, "**");
    size_t fixed = target->segments.count;
    if (free_part && inquiry->route->scope == SCOPE_OWNER)
        for (fixed = 0; pattern < free_part; pattern++)
            fixed += *pattern == '/';
    return !target->odd && target->plain >= fixed;
}

static bool read_target(struct inquiry *inquiry)
{
    if (github_target_parse(inquiry->request->target, &inquiry->target)) {
        inquiry->route =
            github_route_find(inquiry->host, inquiry->method, &inquiry->target, &inquiry->owner);
        if (is_read_alike(inquiry))
            return envelope_check_parameters(&inquiry->target.query, inquiry->host, inquiry->why);
    }
    return wall_refuse(inquiry->why, "This path can be read in more than one way. Write it with no "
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

static bool check_read(const struct inquiry *inquiry)
{
    const struct github_request *request = inquiry->request;
    const struct strs *segments = &inquiry->target.segments;
    bool graphql = segments->count && segments->count <= 2 &&
                   str_starts(segments->items[segments->count - 1], "graphql");
    if (graphql && inquiry->host == GITHUB_API &&
        (strs_value(&inquiry->target.query, "query") || request->has_body))
        return wall_refuse(inquiry->why, "The gate passes GraphQL only in the body of a POST.");
    return true;
}

/* All that can be said without the body. */
static bool check_route(const struct inquiry *inquiry)
{
    const struct github_route *route = inquiry->route;
    const struct github_wall *wall = inquiry->wall;
    struct buf *why = inquiry->why;
    if (inquiry->method == ON_READ && !check_read(inquiry))
        return false;
    if (!route)
        return inquiry->method == ON_READ ||
               wall_refuse(why, "The gate cannot tell which GitHub owner this writes to. Use git, "
                                "or a path of the API that names one in SANDBOX_PUSH_OWNERS.");
    if (route->scope == SCOPE_LOGIN)
        return wall_refuse(why, "The sandbox may not log in to GitHub, or make or revoke tokens. "
                                "Log in on the host, and run `sandbox up` there.");
    bool owned = route->scope == SCOPE_OWNER || route->scope == SCOPE_TRANSFER ||
                 (route->scope == SCOPE_REFS && !is_fetch(&inquiry->target.query));
    return (!owned || wall_has_owner(wall, inquiry->owner, why)) &&
           (route->scope != SCOPE_ACCOUNT || wall_has_account(wall, why)) &&
           wall_permits(wall, route->permits, why);
}

static bool body_decides(const struct inquiry *inquiry)
{
    if (inquiry->method == ON_READ)
        return false;
    enum route_scope scope = inquiry->route->scope;
    return scope == SCOPE_FORK || scope == SCOPE_TEMPLATE || scope == SCOPE_TRANSFER ||
           scope == SCOPE_LFS || scope == SCOPE_GRAPHQL;
}

/* GitHub reads JSON that is labelled as a form, as curl labels it, but may read the form too. */
static bool may_be_form(const struct inquiry *inquiry)
{
    return inquiry->method != ON_READ && (inquiry->host == GITHUB_API || body_decides(inquiry)) &&
           envelope_is_form(inquiry->request);
}

static bool has_deciding_name(const struct strs *parameters)
{
    for (size_t i = 0; i < COUNT(deciding_names); i++)
        if (strs_value(parameters, deciding_names[i]))
            return true;
    return false;
}

static bool check_form(const struct inquiry *inquiry)
{
    OWNED_STRS struct strs form = {0};
    if (may_be_form(inquiry))
        form_parse(inquiry->request->body, inquiry->request->body_length, &form);
    bool twofold = body_decides(inquiry) &&
                   (has_deciding_name(&form) || has_deciding_name(&inquiry->target.query));
    if (twofold)
        (void)wall_refuse(inquiry->why, "The gate reads this request's parameters from JSON only.");
    if (!twofold && envelope_check_parameters(&form, inquiry->host, inquiry->why))
        return true;
    return wall_refuse(inquiry->why, " Label a JSON body with Content-Type: application/json.");
}

static bool names_owner(json_t *body, const char *member)
{
    json_t *value = json_object_get(body, member);
    return value && !json_is_null(value) && !str_eq(json_string_value(value), "");
}

static bool check_named_owner(const struct inquiry *inquiry, json_t *body, const char *member)
{
    return wall_has_owner(inquiry->wall, json_text_at(body, member), inquiry->why);
}

static bool check_json(const struct inquiry *inquiry, json_t *body)
{
    switch (inquiry->route->scope) {
    case SCOPE_FORK:
        return (!names_owner(body, "org") || check_named_owner(inquiry, body, "org")) &&
               (!names_owner(body, "organization") ||
                check_named_owner(inquiry, body, "organization"));
    case SCOPE_TEMPLATE:
        return names_owner(body, "owner") ? check_named_owner(inquiry, body, "owner")
                                          : wall_has_account(inquiry->wall, inquiry->why);
    case SCOPE_TRANSFER:
        return check_named_owner(inquiry, body, "new_owner");
    case SCOPE_LFS:
        return str_eq(json_text_at(body, "operation"), "download") ||
               wall_has_owner(inquiry->wall, inquiry->owner, inquiry->why);
    default:
        return mutations_allowed(inquiry->wall, body, inquiry->why);
    }
}

static bool check_body(const struct inquiry *inquiry)
{
    const struct github_request *request = inquiry->request;
    if (request->body_length > GITHUB_BODY_MAX)
        return wall_refuse(inquiry->why,
                           "The gate has to read this body, and reads at most %d MiB.",
                           GITHUB_BODY_MAX >> 20);
    if (!check_form(inquiry))
        return false;
    if (!body_decides(inquiry))
        return true;
    OWNED_JSON json_t *body =
        request->body_length
            ? json_loadb(request->body, request->body_length,
                         JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY, NULL)
            : json_null();
    if (!json_is_object(body) && !json_is_null(body))
        return wall_refuse(inquiry->why, "The gate has to read this request's body. Send one JSON "
                                         "object that has no member twice.");
    return check_json(inquiry, body);
}

static enum github_verdict decide(struct inquiry *inquiry)
{
    const struct github_request *request = inquiry->request;
    if (!envelope_check_headers(inquiry->wall, request, inquiry->why) || !read_method(inquiry) ||
        !read_target(inquiry) || !check_route(inquiry))
        return GITHUB_REFUSE;
    if (!body_decides(inquiry) && !(may_be_form(inquiry) && request->has_body))
        return GITHUB_ALLOW;
    if (!envelope_check_readable(request, inquiry->why))
        return GITHUB_REFUSE;
    if (!request->body)
        return GITHUB_NEEDS_BODY;
    return check_body(inquiry) ? GITHUB_ALLOW : GITHUB_REFUSE;
}

enum github_verdict github_judge(const struct github_wall *wall,
                                 const struct github_request *request, struct buf *why)
{
    struct inquiry inquiry = {
        .wall = wall, .request = request, .host = github_host_of(request->host), .why = why};
    enum github_verdict verdict = decide(&inquiry);
    github_target_free(&inquiry.target);
    return verdict;
}
