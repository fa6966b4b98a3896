/* The kinds of project: how each is recognised, installed and tested, in the current folder. */
#pragma once

#include <stdbool.h>

/* A file that exists and, if text is given, holds it. Of a list, any one will do; its last is
 * empty. */
struct marker {
    const char *file, *text;
};

struct step {
    const char *const *argv;
    const struct marker *when; /* NULL for always */
    bool may_fail;
};

struct project {
    const struct marker *markers;
    bool markers_at_top; /* a workspace's members share the lockfile of the checkout */
    bool (*has_tests)(void);
    const char *hint;         /* for when the program that runs the tests is missing */
    int (*prepare)(void);     /* optional; gives a status */
    const struct step *steps; /* optional; the last is empty */
    const char *const *test;
};

/* The first kind that fits and has tests, or NULL. */
const struct project *project_find(const char *checkout);

bool markers_are_in(const char *folder, const struct marker *markers);
