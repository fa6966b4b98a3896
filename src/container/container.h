/* Starting and stopping the container, attached, so as to hear what PID 1 says of either. */
#pragma once

#include "container/blueprint.h"

bool container_make(struct blueprint *blueprint, struct err *err);

/* Returns when PID 1 says that it is ready. */
bool container_start(const struct engine *engine, const char *name, struct err *err);

struct farewell {
    bool heard;
    char folder[128];  /* in the inbox; empty if there was nothing to save */
    char content[512]; /* what it holds */
    char problem[1024];
};

bool container_stop(const struct sandbox *sandbox, json_t *container, struct farewell *farewell,
                    struct err *err);

/* One line on what was saved and where. */
char *farewell_text(const struct sandbox *sandbox, const struct farewell *farewell);
