/* Ports of the host's loopback that lead into a sandbox. A small host process listens on each, and
 * carries its connections over the control channel, so they can change while the sandbox runs. */
#pragma once

#include "instance/container.h"

#define FORWARDER_OPTION "--forward-port"

/* The ports that a sandbox is to have. */
struct port_choice {
    struct ports ports;
    struct ports required; /* those of them whose failure is an error, and not a warning */
    const char *setting;   /* the SANDBOX_PORTS that they take into account */
};

/* These change nothing. kept is the sandbox's container, which may be none. */

/* For `up`: the remembered ones, with SANDBOX_PORTS and with the items of flags, if that is given.
 */
bool ports_choose(struct sandbox *sandbox, const char *flags, bool is_explicit, bool is_start,
                  const struct container_info *kept, struct port_choice *choice, struct err *err);
bool ports_choose_more(struct sandbox *sandbox, const char *items,
                       const struct container_info *kept, struct port_choice *choice,
                       struct err *err);
/* A port is named by its number on the host, or else inside. */
bool ports_choose_fewer(struct sandbox *sandbox, const char *items, struct port_choice *choice,
                        struct err *err);

/* Remembers them, and closes all others. With an address, which is optional, it opens them. */
bool ports_apply(const struct sandbox *sandbox, const struct port_choice *choice,
                 const struct sandbox_address *address, struct err *err);
bool ports_need_repair(const struct sandbox *sandbox); /* a forwarder has died */
void ports_close(const struct sandbox *sandbox);       /* they stay remembered */
void ports_delete(const struct sandbox *sandbox);

/* [{host, inside, open}] */
json_t *ports_to_json(const struct sandbox *sandbox);
/* Tells PID 1 which are forwarded, and adds the numbers of those that listen inside to the array.
 */
void ports_find_listening(const struct sandbox *sandbox, const struct sandbox_address *address,
                          json_t *listening);

/* The forwarder's process, with the words after FORWARDER_OPTION. */
bool forwarder_main(char *const *argv, struct err *err);
