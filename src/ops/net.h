/* What `sandbox net` asks of a running gate. Each call first repairs one that has died. */
#pragma once

#include "instance/sandbox.h"

/* {allow, push_owners, permit, masked}, as the gate itself has them. */
bool net_rules(struct sandbox *sandbox, json_t **rules, struct err *err);

/* items are checked items of SANDBOX_ALLOW. They hold until the sandbox is removed. */
bool net_allow(struct sandbox *sandbox, const struct strs *items, struct err *err);

/* Calls show with each decision, oldest first, until it returns false. */
typedef bool net_show(void *context, json_t *decision, struct err *err);
bool net_log(struct sandbox *sandbox, bool follow, net_show *show, void *context, struct err *err);
