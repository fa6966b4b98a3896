/* `volumes export` and `volumes import`. Both add {name, entries, bytes} to moved for each volume.
 */
#pragma once

#include "instance/sandbox.h"
#include "volumes/volume_archive.h"

/* Only with a passphrase do the volumes with credentials go too. */
bool volumes_export(struct sandbox *sandbox, struct secret *passphrase, struct byte_sink out,
                    json_t *moved, struct err *err);

/* parcel is open and unlocked. Without replace, a volume that holds files is a failure. */
bool volumes_import(struct sandbox *sandbox, struct volume_archive *archive, bool replace,
                    json_t *moved, struct err *err);
