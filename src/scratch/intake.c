#include "scratch/intake.h"

#include "base/number.h"
#include "scratch/depot.h"

#include <string.h>

enum {
    HEAD_MAX = 128,
    STRUCTURE_MAX = 16 << 20, /* a commit or a tree */
    OBJECTS_MAX = 500000
};

static bool nonsense(struct err *err)
{
    return err_set(err, "the sandbox sent something other than git objects");
}

static bool too_much(struct err *err)
{
    err_refuse(err, "work that passes the limit of %d MiB in a file, %d MiB in all or %d objects",
               DEPOT_FILE_MAX >> 20, DEPOT_BYTES_MAX >> 20, OBJECTS_MAX);
    return err_cure(err, "Inside, remove what was generated or downloaded, or have git ignore it.");
}

static bool read_head(struct intake *intake, struct err *err)
{
    static const char *const names[] = {
        [INTAKE_COMMIT] = "commit", [INTAKE_TREE] = "tree", [INTAKE_BLOB] = "blob"};
    OWNED_STRS struct strs words = {0};
    strs_split(&words, intake->held.data, " \n");
    buf_truncate(&intake->held, 0);
    int64_t size;
    if (words.count != 3 || !parse_count(words.items[2], INT64_MAX, &size))
        return nonsense(err);
    for (enum intake_kind kind = INTAKE_COMMIT; kind <= INTAKE_BLOB; kind++)
        if (str_eq(words.items[1], names[kind]))
            intake->kind = kind;
    if (!intake->kind)
        return nonsense(err);
    if (size > (intake->kind == INTAKE_BLOB ? DEPOT_FILE_MAX : STRUCTURE_MAX))
        return too_much(err);
    intake->size = (size_t)size;
    intake->total += intake->size;
    return (++intake->count <= OBJECTS_MAX && intake->total <= DEPOT_BYTES_MAX) || too_much(err);
}

static bool deliver(struct intake *intake, struct err *err)
{
    bool ok = (intake->held.data[intake->size] == '\n' || nonsense(err)) &&
              intake->take(intake->context, intake->kind, intake->held.data, intake->size, err);
    intake->kind = 0;
    buf_truncate(&intake->held, 0);
    return ok;
}

bool intake_feed(struct intake *intake, const char *bytes, size_t length, struct err *err)
{
    while (length) {
        const char *end = intake->kind ? NULL : memchr(bytes, '\n', length);
        size_t wanted = intake->kind ? intake->size + 1 - intake->held.len
                        : end        ? (size_t)(end - bytes) + 1
                                     : length + 1;
        size_t part = wanted < length ? wanted : length;
        if (!intake->kind && intake->held.len + part > HEAD_MAX)
            return nonsense(err);
        buf_add_bytes(&intake->held, bytes, part);
        bytes += part;
        length -= part;
        if (part == wanted && !(intake->kind ? deliver(intake, err) : read_head(intake, err)))
            return false;
    }
    return true;
}

bool intake_finish(const struct intake *intake, struct err *err)
{
    return (!intake->kind && !intake->held.len) || err_set(err, "the sandbox's work was cut short");
}

void intake_free(struct intake *intake)
{
    buf_free(&intake->held);
}
