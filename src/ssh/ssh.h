/* Attaching over SSH: the keys, and the client's Host block. */
#pragma once

#include "instance/instance.h"

struct ssh_keys {
    struct buf host_private, client_public;
};
#define OWNED_SSH_KEYS CLEANUP(ssh_keys_free)

/* Makes them once, for all of the user's sandboxes. They open nothing else. */
bool ssh_keys_load(const struct layout *layout, struct ssh_keys *keys, struct err *err);
void ssh_keys_free(struct ssh_keys *keys);

/* gh is optional: the program that an editor's PATH may lack. */
char *ssh_host_block(const struct sandbox *sandbox, const char *gh, struct err *err);

/* ssh takes the first value that it finds, and every RemoteForward. This refuses if another part of
 * ~/.ssh/config would so lend the sandbox an agent, a display or a port of the host's. */
bool ssh_check_client(const struct sandbox *sandbox, struct err *err);
