/* Containers, images and volumes. Names and ids must already be valid in a URL. */
#pragma once

#include "backend/docker/engine.h"

enum object_kind {
    CONTAINER,
    IMAGE,
    VOLUME
};

const char *object_kind_name(enum object_kind kind);

/* *object is NULL if there is none. One that is not ours is refused. */
bool object_inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    json_t **object, struct err *err);
/* An array of ours. label is optional: NAME=VALUE. */
bool object_list(const struct engine *engine, enum object_kind kind, const char *label,
                 json_t **objects, struct err *err);
/* A missing object is no failure. A running container is killed. */
bool object_remove(const struct engine *engine, enum object_kind kind, const char *name,
                   struct err *err);
const char *object_label(json_t *object, const char *label); /* "" if it is missing */

/* Makes the volume if it is missing. With ours NULL, one that exists must be ours. */
bool volume_ensure(const struct engine *engine, const char *name, json_t *labels, bool *ours,
                   struct err *err);

bool image_exists(const struct engine *engine, const char *name, bool *exists, struct err *err);
bool image_tag(const struct engine *engine, const char *id, const char *name, struct err *err);

bool container_create(const struct engine *engine, const char *name, const json_t *spec,
                      struct err *err);
/* action is start, stop or unpause, with any query. */
bool container_action(const struct engine *engine, const char *name, const char *action,
                      struct err *err);

/* Both return a stream in the engine's framing: PID 1's output, or a program run as root. */
int container_attach(const struct engine *engine, const char *name, struct err *err);
int container_exec(const struct engine *engine, const char *name, const char *program,
                   const char *argument, struct err *err);
