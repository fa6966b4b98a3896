/* Reads the git objects that a sandbox sends. */
#include "scratch/work.h"

#include <string.h>

enum {
    HEAD_MAX = 128,
    STRUCTURE_MAX = 16 << 20, /* a commit or a tree */
    OBJECTS_MAX = 500000,
};

static bool bad_input(struct err *err)
{
    return err_set(err, "the sandbox sent something other than git objects");
}

static bool too_large(struct err *err)
{
    err_refuse(err, "work that passes the limit of %d MiB in a file, %d MiB in all or %d objects",
               STAGING_FILE_MAX >> 20, STAGING_BYTES_MAX >> 20, OBJECTS_MAX);
    return err_hint(err, "Inside, remove what was generated or downloaded, or have git ignore it.");
}

static bool read_head(struct object_parser *parser, struct err *err)
{
    static const char *const names[] = {[OBJECT_PARSER_COMMIT] = "commit",
                                        [OBJECT_PARSER_TREE] = "tree",
                                        [OBJECT_PARSER_BLOB] = "blob"};
    OWNED_STRS struct strs words = {0};
    strs_split(&words, parser->held.data, " \n");
    buf_truncate(&parser->held, 0);
    int64_t size;
    if (words.count != 3 || !parse_count(words.items[2], INT64_MAX, &size))
        return bad_input(err);
    for (enum object_parser_type kind = OBJECT_PARSER_COMMIT; kind <= OBJECT_PARSER_BLOB; kind++)
        if (str_eq(words.items[1], names[kind]))
            parser->kind = kind;
    if (!parser->kind)
        return bad_input(err);
    if (size > (parser->kind == OBJECT_PARSER_BLOB ? STAGING_FILE_MAX : STRUCTURE_MAX))
        return too_large(err);
    parser->size = (size_t)size;
    parser->total += parser->size;
    return (++parser->count <= OBJECTS_MAX && parser->total <= STAGING_BYTES_MAX) || too_large(err);
}

static bool deliver(struct object_parser *parser, struct err *err)
{
    bool ok = (parser->held.data[parser->size] == '\n' || bad_input(err)) &&
              parser->take(parser->context, parser->kind, parser->held.data, parser->size, err);
    parser->kind = 0;
    buf_truncate(&parser->held, 0);
    return ok;
}

bool object_parser_feed(struct object_parser *parser, const char *bytes, size_t length,
                        struct err *err)
{
    while (length) {
        const char *end = parser->kind ? NULL : memchr(bytes, '\n', length);
        size_t wanted = parser->kind ? parser->size + 1 - parser->held.len
                        : end        ? (size_t)(end - bytes) + 1
                                     : length + 1;
        size_t part = wanted < length ? wanted : length;
        if (!parser->kind && parser->held.len + part > HEAD_MAX)
            return bad_input(err);
        buf_add_bytes(&parser->held, bytes, part);
        bytes += part;
        length -= part;
        if (part == wanted && !(parser->kind ? deliver(parser, err) : read_head(parser, err)))
            return false;
    }
    return true;
}

bool object_parser_finish(const struct object_parser *parser, struct err *err)
{
    return (!parser->kind && !parser->held.len) || err_set(err, "the sandbox's work was cut short");
}

void object_parser_free(struct object_parser *parser)
{
    buf_free(&parser->held);
}
