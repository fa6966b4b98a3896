/* Git's logs of ref updates, which tell a commit that was made here from one that was fetched. */
#pragma once

#include "audit/trees.h"

enum making {
    MADE_NOTHING,
    MADE_OWN,      /* its author is whoever made it */
    MADE_AMENDED,  /* it may keep the author of the one before */
    MADE_BORROWED, /* rebased, picked or applied: it keeps its author */
    MADE_PERHAPS,  /* a ref was set by plumbing, which leaves no message */
};

struct signature {
    char email[256]; /* in lower case */
    int64_t time;
};

struct reflog_entry {
    char old[65], new[65];
    struct signature who;
    enum making making;
};

/* *rebasing carries over from line to line, and starts false. */
bool reflog_parse(const char *line, bool *rebasing, struct reflog_entry *entry);

typedef bool reflog_visitor(void *context, const struct reflog_entry *entry, struct err *err);
/* Visits each entry that made a commit, in the logs of HEAD and the branches that changed since. */
bool reflog_walk(const struct strs *trees, const char *git_folder, int64_t since_us,
                 reflog_visitor *visit, void *context, struct err *err);

/* header is "author" or "committer". */
bool commit_signature(const char *commit, const char *header, struct signature *signature);
