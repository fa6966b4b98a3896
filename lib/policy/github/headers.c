#include "policy/github/headers.h"

#include "policy/github/permits.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>
#include <strings.h>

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
    size_t length = strlen(encoded), decoded;
    OWNED char *user = mem_alloc(length + 1);
    if (sodium_base642bin((unsigned char *)user, length, encoded, length, NULL, &decoded, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0 ||
        strlen(user) != decoded || !strchr(user, ':'))
        return false;
    char *password = strchr(user, ':');
    *password++ = '\0';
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

bool github_check_headers(const struct github_wall *wall, const struct github_request *request,
                          struct buf *why)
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

bool github_check_parameters(const struct strs *parameters, enum github_host host, struct buf *why)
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

bool github_body_is_form(const struct github_request *request)
{
    const char *type = header_value(request, "content-type");
    return !isalpha((unsigned char)*type) || strcasestr(type, "form") ||
           strcasestr(type, "multipart");
}

bool github_check_body_readable(const struct github_request *request, struct buf *why)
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
