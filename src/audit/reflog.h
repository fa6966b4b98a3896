/* Git's logs of ref updates, which tell a commit that was made here from one that was fetched. */
#pragma once

#include "audit/roots.h"

enum commit_origin {
    ORIGIN_NO_COMMIT,
    ORIGIN_AUTHORED, /* its author is whoever made it */
    ORIGIN_AMENDED,  /* it may keep the author of the one before */
    ORIGIN_PICKED,   /* rebased, picked or applied: it keeps its author */
    ORIGIN_PLUMBING, /* a ref was set by plumbing, which leaves no message */
};

struct signature {
    char email[256]; /* in lower case */
    int64_t time;
};

struct reflog_entry {
    char old[65], new[65];
    struct signature who;
    enum commit_origin origin;
};

/* *rebasing carries over from line to line, and starts false. */
bool reflog_parse(const char *line, bool *rebasing, struct reflog_entry *entry);

typedef bool reflog_visitor(void *context, const struct reflog_entry *entry, struct err *err);
/* Visits each entry that made a commit, in the logs of HEAD and the branches that changed since. */
bool reflog_walk(const struct strs *roots, const char *git_folder, int64_t since_us,
                 reflog_visitor *visit, void *context, struct err *err);

/* header is "author" or "committer". */
bool reflog_commit_signature(const char *commit, const char *header, struct signature *signature);
