#include "policy/policy.h"

#include <ctype.h>
#include <string.h>

#define ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

struct names names_for(struct arena *arena, const char *login)
{
    return (struct names){
        .login = arena_fmt(arena, "%s", login),
        .image = arena_fmt(arena, "%s/sandbox:v1", login),
        .builder_image = arena_fmt(arena, "%s/sandbox-builder:v1", login),
        .gate_image = arena_fmt(arena, "%s/sandbox-gate:v1", login),
        .container = arena_fmt(arena, "%s-sandbox", login),
        .gate = arena_fmt(arena, "%s-sandbox-gate", login),
    };
}

/* Between letters and digits, an image's name may have hyphens, or one or two underscores. A dot
 * would make it a registry's host name. */
static bool is_separator(const char *text, size_t length)
{
    return strspn(text, "-") == length || (strspn(text, "_") == length && length <= 2);
}

char *login_from_name(const char *name)
{
    struct buf login = {0};
    for (const char *at = name + strcspn(name, ALNUM); *at && login.len < LOGIN_MAX;) {
        size_t gap = strcspn(at, ALNUM);
        if (!at[gap] || login.len + gap >= LOGIN_MAX)
            break;
        if (is_separator(at, gap))
            buf_add_bytes(&login, at, gap);
        else
            buf_add_char(&login, '-');
        buf_add_char(&login, (char)tolower((unsigned char)at[gap]));
        at += gap + 1;
    }
    if (!login.len)
        buf_add(&login, "user");
    return buf_take(&login);
}

bool login_is_valid(const char *login)
{
    OWNED char *clean = login_from_name(login);
    return str_eq(clean, login);
}

static bool is_word_of(const char *name, const char *alphabet, size_t max)
{
    return isalnum((unsigned char)*name) && !name[strspn(name, alphabet)] && strlen(name) <= max;
}

bool account_name_is_valid(const char *name)
{
    return is_word_of(name, ALNUM "-_", LOGIN_MAX);
}

bool account_is_enterprise_managed(const char *name)
{
    return strchr(name, '_') != NULL;
}

bool volume_name_is_valid(const char *name)
{
    return is_word_of(name, ALNUM "_.-", 200) && name[1];
}

char *volume_name_for(const char *container, const char *name)
{
    OWNED char *plain = login_from_name(name);
    return str_fmt("%s-%.40s-%.8s", container, plain, digest_text(name).hex);
}

bool service_name_is_valid(const char *name)
{
    return is_word_of(name, ALNUM "_.-", 63);
}

size_t variable_name_length(const char *text)
{
    return isdigit((unsigned char)*text) ? 0 : strspn(text, ALNUM "_");
}
