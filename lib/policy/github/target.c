#include "policy/github/target.h"

#include "base/buf.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    TARGET_MAX = 64 * 1024,
};

/* False if there was a bad escape or a NUL. The first is kept as it is, and the second dropped. */
static bool decode(const char *bytes, size_t length, struct buf *out)
{
    bool sound = true;
    for (size_t i = 0; i < length; i++) {
        char c = bytes[i];
        if (c == '%' && length - i > 2 && isxdigit((unsigned char)bytes[i + 1]) &&
            isxdigit((unsigned char)bytes[i + 2])) {
            c = (char)strtol((char[]){bytes[i + 1], bytes[i + 2], '\0'}, NULL, 16);
            i += 2;
        } else if (c == '%') {
            sound = false;
        }
        if (c)
            buf_add_char(out, c);
        sound &= c != '\0';
    }
    return sound;
}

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
    (void)decode(bytes, name_length, &name);
    if (equals)
        (void)decode(equals + 1, length - name_length - 1, &value);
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
    if (!decode(text, length, &path))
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

bool github_target_matches(const struct github_target *target, const char *pattern,
                           const char **owner)
{
    return match_from(&target->segments, 0, pattern, owner);
}
