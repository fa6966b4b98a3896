#include "run/blocked.h"

#include "base/encode.h"
#include "base/fs.h"
#include "config/strict.h"
#include "policy/block/block.h"
#include "protocol/paths.h"

void blocked_rules(const struct sandbox *sandbox, const struct run_request *request,
                   struct strs *rules)
{
    const struct settings *settings = &sandbox->layout.settings;
    setting_list(settings, SET_BLOCK, rules);
    bool is_off = settings->values[SET_BLOCK] && !strict_is_on(settings);
    if (sandbox->names.scratch && !rules->count && !is_off)
        strs_add(rules, BLOCK_DEPLOY);
    for (size_t i = 0; i < request->block.count; i++)
        strs_add(rules, request->block.items[i]);
}

void blocked_write_log(struct record *record, const struct buf *log, struct redactor *redactor)
{
    OWNED_BUF struct buf clean = {0};
    OWNED_BUF struct buf text = {0};
    struct err err;
    if (!log->len)
        return;
    redact_all(redactor, log->data, log->len, &clean);
    buf_add_printable_lines(&text, buf_str(&clean), clean.len);
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] == '\n';
    if (!file_write_new(record->folder, BLOCKED_LOG, &text, 0600, &err))
        strs_addf(&record->warnings, "commands were blocked, and their log is lost: %s", err.text);
    else
        strs_addf(&record->warnings, "%zu command%s blocked; see " BLOCKED_LOG "%s", count,
                  count == 1 ? " was" : "s were",
                  log->len >= BLOCKED_LOG_MAX / 2 ? ", which is full" : "");
}
