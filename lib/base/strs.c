#include "base/base.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

void strs_keep(struct strs *list, char *text)
{
    /* Doubles whenever the count is a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = mem_resize(list->items, 2 * list->count + 2, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strs_add(struct strs *list, const char *text)
{
    strs_keep(list, str_dup(text));
}

void strs_add_all(struct strs *list, const struct strs *more)
{
    for (size_t i = 0; i < more->count; i++)
        strs_add(list, more->items[i]);
}

void strs_addf(struct strs *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strs_keep(list, str_vfmt(format, args));
    va_end(args);
}

void strs_split(struct strs *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        strs_keep(list, str_ndup(text, length));
        text += length;
    }
}

bool strs_has(const struct strs *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (str_eq(list->items[i], text))
            return true;
    return false;
}

void strs_remove(struct strs *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (str_eq(list->items[i], text)) {
            free(list->items[i]);
            memmove(&list->items[i], &list->items[i + 1], (list->count-- - i) * sizeof(char *));
            return;
        }
    }
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strs_sort(struct strs *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare);
}

char *strs_join(const struct strs *list, const char *separator)
{
    struct buf joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buf_add(&joined, i ? separator : "");
        buf_add(&joined, list->items[i]);
    }
    return buf_take(&joined);
}

void strs_free(struct strs *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strs){0};
}

static char **find_assignment(const struct strs *list, const char *name, size_t length)
{
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return &list->items[i];
    return NULL;
}

void strs_assign(struct strs *list, const char *assignment)
{
    char **slot = find_assignment(list, assignment, strcspn(assignment, "="));
    char *copy = str_dup(assignment);
    if (!slot) {
        strs_keep(list, copy);
        return;
    }
    free(*slot);
    *slot = copy;
}

const char *strs_value(const struct strs *list, const char *name)
{
    size_t length = strlen(name);
    char **slot = find_assignment(list, name, length);
    return slot ? *slot + length + 1 : NULL;
}

char *strs_join_some(const struct strs *names)
{
    enum {
        NAMES_SHOWN = 12
    };
    struct buf text = {0};
    for (size_t i = 0; i < names->count && i < NAMES_SHOWN; i++)
        buf_addf(&text, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > NAMES_SHOWN)
        buf_addf(&text, " and %zu more", names->count - NAMES_SHOWN);
    return buf_take(&text);
}

bool str_eq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

void str_lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

bool str_matches_any(const char *globs, const char *text, int flags)
{
    OWNED_STRS struct strs list = {0};
    strs_split(&list, globs, " ");
    for (size_t i = 0; i < list.count; i++)
        if (fnmatch(list.items[i], text, flags) == 0)
            return true;
    return false;
}

bool str_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool str_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}
