/* Private keys in PEM and OpenPGP armour. Only what looks like a row is replaced, so a log prefix
 * stays, and a key that lacks its END line costs no other text. */
#include "redact/scan.h"

enum {
    FULL_ROW = 32,
    LONGEST_LABEL = 48,
    GAP_LINES_MAX = 5, /* for armour headers, and for other output that got in between */
};

/* The next run of base64, without the letter of a `\n` or the "+" of a diff. */
static struct span next_run(const struct scan *scan, struct text text, size_t at)
{
    while (at < text.len && !is_base64(text.bytes[at]))
        at += text.bytes[at] == '\\' && is_one_of(text_at(text, at + 1), "nrt") ? 2 : 1;
    if (scan->carry.key_in_diff && text_at(text, at) == '+')
        at++;
    return (struct span){at, text_skip(text, at, is_base64)};
}

static bool is_full_row(struct text run)
{
    return run.len >= FULL_ROW && text_any(run, is_upper) && !text_all(run, is_hex) &&
           !text_is_wordy(run);
}

/* A key's last row may be short. It is known by standing where the row above it stood. */
static bool is_last_row(const struct scan *scan, struct span run)
{
    struct text row = scan_slice(scan, run);
    struct span margin = scan->carry.key_margin;
    if (!scan->carry.key_row_above || row.len < 2 || text_all(row, is_digit))
        return false;
    size_t after = scan->text.len - run.end;
    bool same_column =
        run.start == margin.start && is_one_of(text_at(scan->text, run.end), "\\\"'");
    if (after != margin.end && after != 0 && !same_column)
        return false;
    return row.bytes[row.len - 1] == '=' || (text_any(row, is_upper) && !text_is_wordy(row));
}

static size_t find_armour(struct text text, size_t at)
{
    while ((at = text_find(text, at, "-----")) < text.len && !text_has(text, at, "-----END") &&
           !text_has(text, at, "-----BEGIN"))
        at++;
    return at;
}

/* Hides the rows from here to the next armour line or the end of the line, and returns that. */
static size_t hide_rows(struct scan *scan, size_t from)
{
    struct line_state *carry = &scan->carry;
    size_t stop = find_armour(scan->text, from);
    struct text text = text_slice(scan->text, 0, stop);
    bool ends_here = text_has(scan->text, stop, "-----END");
    struct span rows = {0, 0};
    for (struct span run = next_run(scan, text, from); run.start < stop;
         run = next_run(scan, text, run.end)) {
        if (is_full_row(scan_slice(scan, run)) || (rows.end && ends_here)) {
            rows = (struct span){rows.end && ends_here ? rows.start : run.start, run.end};
            scan_hide(scan, rows);
        } else if (!rows.end && is_last_row(scan, run)) {
            scan_hide(scan, run);
        }
    }
    carry->key_row_above = rows.end > 0;
    carry->key_margin = (struct span){rows.start, scan->text.len - rows.end};
    carry->key_lines_left = rows.end ? GAP_LINES_MAX : carry->key_lines_left - 1;
    if (stop < scan->text.len)
        carry->key_lines_left = 0;
    return stop;
}

void pem_continue(struct scan *scan, size_t from)
{
    (void)hide_rows(scan, from);
}

static bool is_label(char c)
{
    return is_upper(c) || is_digit(c) || c == ' ';
}

static bool is_dash(char c)
{
    return c == '-';
}

static size_t begin_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    struct text text = text_slice(scan->text, 0, at + LONGEST_LABEL);
    if (!text_has(text, at - 4, "-----BEGIN "))
        return at;
    size_t end = text_skip(text, at + 1, is_label);
    if (text_find(text_slice(text, 0, end), at, "PRIVATE KEY") == end || text_at(text, end) != '-')
        return at;
    scan->carry.key_lines_left = GAP_LINES_MAX + 1;
    scan->carry.key_in_diff = text_at(text, at - 5) == '+';
    scan->carry.key_row_above = false;
    return hide_rows(scan, text_skip(text, end, is_dash));
}

static size_t open_key(struct scan *scan, size_t at)
{
    scan->carry.key_lines_left = GAP_LINES_MAX + 1;
    scan->carry.key_in_diff = text_at(scan->text, 0) == '+';
    scan->carry.key_row_above = false;
    return hide_rows(scan, at);
}

/* A private key without its armour: DER that starts with a version, where a certificate or a public
 * key starts with a sequence. The length in between varies. */
static size_t der_rule(struct scan *scan, size_t at, const void *row)
{
    struct text text = scan->text;
    if (scan->carry.key_lines_left || !text_has(text, at, row) || !scan_word_starts(scan, at))
        return at;
    bool is_rsa = text_has(text, at + 6, "IBADANBg") || text_has(text, at + 6, "IBAAK");
    bool is_curve = text_has(text, at + 4, "AgEAMB") || text_has(text, at + 3, "CAQEEI") ||
                    text_has(text, at + 3, "CAQAwBQYDK2V");
    return is_rsa || is_curve ? open_key(scan, at) : at;
}

static size_t putty_rule(struct scan *scan, size_t at, const void *row)
{
    return text_has(scan->text, at, row) ? open_key(scan, at + strlen(row)) : at;
}

void pem_register(struct scan *scan)
{
    static const char DER_STARTS[][4] = {"MII", "MIG", "MHc", "MC4"};
    for (size_t i = 0; i < COUNT(DER_STARTS); i++)
        scan_register(scan, DER_STARTS[i], der_rule, DER_STARTS[i]);
    scan_register(scan, "Private-Lines: ", putty_rule, "Private-Lines: ");
    scan_register(scan, "-BEG", begin_rule, NULL);
}
