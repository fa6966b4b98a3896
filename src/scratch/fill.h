/* What goes into a new scratch sandbox: the clone, skills and settings. */
#pragma once

#include "scratch/scratch.h"

/* For a job: looks at the repository while the container starts. */
bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err);
/* fields are scratch_prepare's. It returns once the files are inside, while git is still at work.
 */
bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch,
                  const struct container_info *container, struct buf *fields,
                  const struct buf *seed_files, struct conn *conn, struct err *err);
/* Notes in the record what the sandbox starts from. */
bool scratch_await_clone(struct scratch *scratch, struct conn *conn, struct err *err);

/* SANDBOX_SKILLS, and the settings and hooks of the named agents, with secrets filtered out. */
bool seed_files_pack(struct layout *layout, const struct strs *agents, struct buf *frames,
                     struct err *err);

/* Starts a file, whose data may follow. link is "" for a regular one. */
void seed_files_add_head(struct buf *frames, const char *destination, const char *path,
                         bool executable, const char *link);
void seed_files_add(struct buf *frames, const char *destination, const char *path, bool executable,
                    const struct buf *content);

/* Takes secrets and the host's paths out of an agent's settings. */
struct seed_filter {
    struct redactor *redactor;
    const char *refuse_patterns;
    const char *outside; /* the CLI's folder, which hooks name in their commands */
    char *inside;
};

struct seed_filter seed_filter_for(const struct config *config, enum agent_id id,
                                   const char *folder);
void seed_filter_free(struct seed_filter *filter);

/* Rewrites the content of the file at path. False if it is not text. */
bool seed_filter_apply(struct seed_filter *filter, const char *path, struct buf *content);
