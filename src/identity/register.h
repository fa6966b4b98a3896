/* The pin's side of `up` and `account use`. */
#pragma once

#include "identity/identity.h"
#include "instance/sandbox.h"

/* While there is another workspace, refuses to make one of a folder that is only the current one.
 */
bool register_check_workspace(const struct sandbox *sandbox, struct err *err);

/* Records the account, the default instance, and this instance's folders. Needs pin_lock.
 * It asks before it pins an account that differs from another workspace's. */
bool register_instance(struct sandbox *sandbox, const struct identity *identity, struct err *err);

/* Pins the workspace to another account, whose login becomes the default instance. */
bool register_account(struct sandbox *sandbox, const char *login, struct err *err);

/* For a workspace with no pin, finds the name that `up` would choose. */
bool identity_name_sandbox(struct sandbox *sandbox, enum github_check_policy policy,
                           struct err *err);
