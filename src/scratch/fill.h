/* What goes into a new scratch sandbox: the clone, skills and settings. */
#pragma once

#include "dotfiles/dotfiles.h"
#include "scratch/scratch.h"

/* In the staging repository, until they have been sent. */
#define OUTGOING "outgoing"
#define FRAMES "frames" /* in OUTGOING: the copy of the git folder, as frames */

#define KEY_REF "ref" /* in the record: what to clone in place of HEAD and the files */

/* For a job: looks at the repository while the container starts. */
bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err);
char *scratch_index_signature(const char *path); /* it changes whenever that is written */
/* fields are scratch_prepare's. It returns once the files are inside, while git is still at work.
 * conn stays closed if the sandbox has all of it already. */
bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch,
                  const struct container_info *container, struct buf *fields,
                  const struct buf *seed_files, struct conn *conn, struct err *err);
/* Notes in the record what the sandbox starts from. */
bool scratch_await_clone(struct scratch *scratch, struct conn *conn, struct err *err);

/* For a pool's sandbox, the record keeps the state that it was filled from: a digest of the refs,
 * the index and the list of other files, and the time stamps of the files that were read. An empty
 * digest drops that. */
void host_state_begin(struct scratch *scratch, const char *digest);
void host_state_add_file(struct scratch *scratch, const char *path); /* before it is read */
bool host_state_is_unchanged(const struct scratch *scratch, const char *top, const char *digest);

/* SANDBOX_SKILLS, and the settings and hooks of the named agents, with secrets filtered out. */
bool seed_files_pack(struct layout *layout, const struct strs *agents, struct buf *frames,
                     struct err *err);
