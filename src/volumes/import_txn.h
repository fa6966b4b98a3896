/* An import is all or nothing. It unpacks beside each volume's files, and only then swaps them in.
 * How far it has come is kept on the engine, as containers that never run, so that any later
 * command can undo or finish it. All of these need the instance's lock. */
#pragma once

#include "instance/sandbox.h"

struct import_txn {
    const char *image;
    struct strs volumes, new_volumes;
    char id[16]; /* filled in */
};

/* From now on settling undoes the import, and removes the new volumes again. */
bool import_txn_begin(const struct sandbox *sandbox, struct import_txn *txn, struct err *err);
/* From now on settling finishes it. */
bool import_txn_commit(const struct sandbox *sandbox, const struct import_txn *txn,
                       struct err *err);
bool import_txn_finish(const struct sandbox *sandbox, struct err *err);

/* Settles, with a note, what a command that was killed left. It costs one request if none did. */
bool import_txn_recover(const struct sandbox *sandbox, struct err *err);

/* For volumes that are about to be removed. */
bool import_txn_abort(const struct sandbox *sandbox, struct err *err);

/* Clears what an import staged in the volumes, and adds those that hold files. */
bool import_txn_clear_staging(const struct sandbox *sandbox, const struct import_txn *txn,
                              struct strs *occupied, struct err *err);
