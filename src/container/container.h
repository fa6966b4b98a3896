/* Starting and stopping the container, attached, so as to hear what PID 1 says of either. */
#pragma once

#include "container/spec.h"

bool container_create_from_spec(struct container_spec *spec, struct err *err);

/* Returns when PID 1 says that it is ready. */
bool container_start(const struct engine *engine, const char *name, struct err *err);

struct save_result {
    bool received;
    char folder[128];  /* in the inbox; empty if there was nothing to save */
    char content[512]; /* what it holds */
    char problem[1024];
};

bool container_stop(const struct sandbox *sandbox, json_t *container,
                    struct save_result *save_result, struct err *err);

/* One line on what was saved and where. */
char *save_result_text(const struct sandbox *sandbox, const struct save_result *save_result);
