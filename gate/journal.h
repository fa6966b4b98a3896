/* The log of decisions: JSON lines in two files of bounded size. */
#pragma once

#include "gate/vault.h"

struct decision {
    const char *outcome; /* allowed, refused or failed */
    const struct authority *target;
    const char *method, *path, *masked, *reason; /* each may be NULL */
};

struct journal {
    int folder, file;
    size_t size;
    struct redactor *redactor;
    /* Hears each new line. */
    void (*listener)(void *context, const struct buf *line);
    void *context;
};

bool journal_open(struct journal *journal, const char *folder, struct err *err);
void journal_close(struct journal *journal);
void journal_write(struct journal *journal, const struct vault *vault,
                   const struct decision *decision);
void journal_read(const struct journal *journal, struct buf *lines); /* the oldest first */
