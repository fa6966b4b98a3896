/* The host's side of blocked commands: which rules a run gets, and its log. */
#pragma once

#include "instance/sandbox.h"
#include "redact/redact.h"
#include "run/record/record.h"

/* The setting's rules, else a scratch sandbox's usual ones, and then the request's own. */
void blocked_rules(const struct sandbox *sandbox, const struct run_request *request,
                   struct strs *rules);

/* Puts what the sandbox sent into the record, if it sent anything. A failure is a warning there. */
void blocked_write_log(struct record *record, const struct buf *log, struct redactor *redactor);
