#include "policy/policy.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* HFS+ drops joiners, direction marks and the byte order mark when it compares names. */
static bool is_ignorable(const unsigned char *at, size_t left)
{
    if (left < 3)
        return false;
    unsigned code = (unsigned)at[0] << 16 | (unsigned)at[1] << 8 | at[2];
    return (code >= 0xe2808c && code <= 0xe2808f) || (code >= 0xe280aa && code <= 0xe280ae) ||
           (code >= 0xe281aa && code <= 0xe281af) || code == 0xefbbbf;
}

/* The name as the most forgiving file system reads it. NTFS ends it at a stream's colon, and drops
 * dots and spaces from its end. */
static void fold(const char *name, size_t length, char *folded)
{
    size_t kept = 0;
    for (size_t at = 0; at < length && name[at] != ':'; at++) {
        if (is_ignorable((const unsigned char *)name + at, length - at))
            at += 2;
        else
            folded[kept++] = (char)tolower((unsigned char)name[at]);
    }
    while (kept && (folded[kept - 1] == '.' || folded[kept - 1] == ' '))
        kept--;
    folded[kept] = '\0';
}

static const char *piece_fault(const char *piece, size_t length, bool is_link)
{
    char folded[GIT_NAME_MAX + 1];
    fold(piece, length, folded);
    if (length == 2 && piece[0] == '.' && piece[1] == '.')
        return "it climbs out of its folder";
    if (str_eq(folded, ".git") || str_eq(folded, "git~1"))
        return "a file system could read it as .git";
    if (is_link && (str_eq(folded, ".gitmodules") || str_starts(folded, "gitmod~")))
        return ".gitmodules may not be a link";
    return NULL;
}

const char *git_name_problem(const char *name, size_t length, bool is_link)
{
    if (length > GIT_NAME_MAX)
        return "its name is longer than 255 bytes";
    if (!length || (length == 1 && *name == '.') || memchr(name, '/', length) ||
        memchr(name, '\0', length))
        return "it is not a file's name";
    for (size_t start = 0, at = 0; at <= length; at++) {
        if (at < length && name[at] != '\\')
            continue;
        const char *fault = piece_fault(name + start, at - start, is_link);
        if (fault)
            return fault;
        start = at + 1;
    }
    return NULL;
}

char *git_url_public(const char *url)
{
    struct url_parts parts = url_split(url);
    if (parts.has_scheme ? strncasecmp(url, "file:", 5) == 0 : url[strcspn(url, ":/")] != ':')
        return NULL;
    if (strstr(url, "::"))
        return NULL; /* a remote helper's command line */
    if (parts.has_scheme && strchr(parts.host, '@'))
        return NULL; /* a password with a slash in it */
    return str_fmt("%.*s%s%.*s", (int)(parts.user - url), url,
                   str_starts(parts.user, "git@") ? "git@" : "", (int)strcspn(parts.host, "?#"),
                   parts.host);
}
