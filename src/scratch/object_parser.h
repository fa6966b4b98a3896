/* Objects from a sandbox, as `git cat-file --batch` prints them. Unlike a pack, that has nothing to
 * inflate: each object costs what it took to send. The ids that it claims are not used. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

enum object_parser_type {
    OBJECT_PARSER_COMMIT = 1, /* as git numbers them */
    OBJECT_PARSER_TREE = 2,
    OBJECT_PARSER_BLOB = 3
};

struct object_parser {
    bool (*take)(void *context, enum object_parser_type kind, const char *bytes, size_t length,
                 struct err *err);
    void *context;

    struct buf held;              /* the line or object that is still arriving */
    enum object_parser_type kind; /* 0 while a line is */
    size_t size, count;
    uint64_t total;
};
#define OWNED_OBJECT_PARSER CLEANUP(object_parser_free)

bool object_parser_feed(struct object_parser *parser, const char *bytes, size_t length,
                        struct err *err);
bool object_parser_finish(const struct object_parser *parser, struct err *err);
void object_parser_free(struct object_parser *parser);
