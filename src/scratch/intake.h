/* Objects from a sandbox, as `git cat-file --batch` prints them. Unlike a pack, that has nothing to
 * inflate: each object costs what it took to send. The ids that it claims are not used. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

enum intake_kind {
    INTAKE_COMMIT = 1, /* as git numbers them */
    INTAKE_TREE = 2,
    INTAKE_BLOB = 3
};

struct intake {
    bool (*take)(void *context, enum intake_kind kind, const char *bytes, size_t length,
                 struct err *err);
    void *context;

    struct buf held;       /* the line or object that is still arriving */
    enum intake_kind kind; /* 0 while a line is */
    size_t size, count;
    uint64_t total;
};
#define OWNED_INTAKE CLEANUP(intake_free)

bool intake_feed(struct intake *intake, const char *bytes, size_t length, struct err *err);
bool intake_finish(const struct intake *intake, struct err *err);
void intake_free(struct intake *intake);
