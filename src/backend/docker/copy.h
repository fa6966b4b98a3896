/* A container's files as a tar, as in `docker cp`. The container need not be running. */
#pragma once

#include "backend/docker/engine.h"

/* Writes path to file. *found is false if the container has no such path. */
bool container_copy_from(const struct engine *engine, const char *container, const char *path,
                         int file, bool *found, struct err *err);

/* content must have a cap. It stays empty if the container has no such file. */
bool container_read_file(const struct engine *engine, const char *container, const char *path,
                         struct buf *content, struct err *err);

/* Unpacks all of file into a folder that exists, with the owners that the tar names. */
bool container_copy_to(const struct engine *engine, const char *container, const char *folder,
                       int file, struct err *err);
