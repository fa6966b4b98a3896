/* Strict parsers for the numbers that people type. Each writes its output only on success. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool parse_count(const char *text, int64_t max, int64_t *count); /* digits only */
bool parse_duration(const char *text, int64_t *ms);              /* 90 90s 500ms 5m 2h 7d */
bool parse_size(const char *text, int64_t *bytes);               /* 4096 512m 1.5g 2GiB */
bool parse_billionths(const char *text, int64_t *billionths);    /* 2 0.5 */
