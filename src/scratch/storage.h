/* A scratch sandbox's volumes, which hold its work, and the container that is made around them. */
#pragma once

#include "container/spec.h"
#include "scratch/state.h"

#define PATH_SCRATCH_VOLUME "/workspace" /* the clone and the home */

/* A container's spec, with all that it points to. */
struct scratch_spec {
    struct container_spec container_spec;
    struct mount_plan plan;
    struct state_key channel;
    json_t *image;
};
#define OWNED_SCRATCH_SPEC CLEANUP(scratch_spec_free)
void scratch_spec_free(struct scratch_spec *spec);

/* Describes a container that exists. The spec borrows from it. */
bool scratch_spec_load(const struct sandbox *sandbox, json_t *container, struct scratch_spec *spec,
                       struct err *err);

/* Notes in the record, without saving it, which volumes the sandbox has. */
void storage_choose(struct scratch *scratch, bool has_skills);
bool storage_is_chosen(const struct scratch *scratch); /* not in a record of version 0.1.0 */

/* Whether the volume with the clone is on the engine. */
bool storage_find(const struct sandbox *sandbox, bool *found, struct err *err);
bool storage_holds_clone(json_t *volume); /* of a volume with a scratch sandbox's label */

/* Makes the container, and the image and volumes that it lacks. gate is optional: a job that
 * starts the gate meanwhile. */
bool storage_make_container(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct scratch_spec *spec, struct job *gate, struct err *err);

/* Once no container uses them. */
bool storage_remove(const struct sandbox *sandbox, struct err *err);

/* Version 0.1.0 kept the work in the container. This copies its files into volumes, under a
 * container of the current image. The old container stays, stopped, until the sandbox is destroyed.
 * One that is cut short starts again. It does nothing if there is no old container. */
bool migrate_scratch(struct sandbox *sandbox, struct scratch *scratch, struct err *err);

char *migrate_old_name(const struct sandbox *sandbox); /* of that container */
