/* `--snapshot`: runs in a new container of the host's own image, which sees a scratch sandbox's
 * processes. It makes its own files the same as that sandbox's, and the host then commits it. So
 * what is removed here is in no layer. */
#pragma once

#include "base/base.h"

bool snapshot_serve(struct err *err);

/* Goes through the files that changed after since_s. left_out gets the path of each that had a
 * login made inside, or a placeholder that we did not put there. */
bool snapshot_remove_secrets(int64_t since_s, struct strs *left_out, struct err *err);
