/* Makes an agent's settings fit to go into a sandbox. */
#pragma once

#include "config/settings.h"
#include "policy/agent.h"
#include "redact/redact.h"

struct seed_filter {
    struct redactor *redactor;
    const char *refuse_patterns;
    const char *outside; /* the CLI's folder, which hooks name in their commands */
    char *inside;
};

struct seed_filter seed_filter_for(const struct settings *settings, enum agent_id id,
                                   const char *folder);
void seed_filter_free(struct seed_filter *filter);

/* Rewrites the content of the file at path. False if it is not text. */
bool seed_filter_apply(struct seed_filter *filter, const char *path, struct buf *content);
