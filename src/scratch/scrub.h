/* Makes an agent's settings fit to go into a sandbox. */
#pragma once

#include "config/settings.h"
#include "policy/llm.h"
#include "redact/redact.h"

struct scrubber {
    struct redactor *redactor;
    const char *refuse_patterns;
    const char *outside; /* the CLI's folder, which hooks name in their commands */
    char *inside;
};

struct scrubber scrubber_for(const struct settings *settings, enum llm_id id, const char *folder);
void scrubber_free(struct scrubber *scrubber);

/* Rewrites the content of the file at path. False if it is not text. */
bool scrub(struct scrubber *scrubber, const char *path, struct buf *content);
