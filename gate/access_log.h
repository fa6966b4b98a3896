/* The log of decisions: JSON lines in two files of bounded size. */
#pragma once

#include "gate/vault.h"

struct decision {
    const char *outcome; /* allowed, refused or failed */
    const struct authority *target;
    const char *method, *path, *masked, *reason; /* each may be NULL */
};

struct access_log {
    int folder, file;
    size_t size;
    struct redactor *redactor;
    /* Hears each new line. */
    void (*listener)(void *context, const struct buf *line);
    void *context;
};

bool access_log_open(struct access_log *access_log, const char *folder, struct err *err);
void access_log_close(struct access_log *access_log);
void access_log_write(struct access_log *access_log, const struct vault *vault,
                      const struct decision *decision);
void access_log_read(const struct access_log *access_log, struct buf *lines); /* the oldest first */
