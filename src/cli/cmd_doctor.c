#include "cli/command.h"

#include "cli/output.h"
#include "ops/doctor.h"

static void print_checks(json_t *checks)
{
    size_t i;
    json_t *check;
    json_array_foreach (checks, i, check) {
        print_verdict(json_text_at(check, "status"), 5);
        print_line(" %-11s %s", json_text_at(check, "name"), json_text_at(check, "detail"));
        if (*json_text_at(check, "cure"))
            print_line("%17s %s", "", json_text_at(check, "cure"));
    }
}

static void print_layout(json_t *layout)
{
    const char *name;
    json_t *value;
    print_text("\nLayout\n");
    json_object_foreach (layout, name, value)
        if (json_is_string(value))
            print_line("  %-11s %s", name, json_string_value(value));
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(layout, "mounts"), i, mount) {
        const char *source = json_text_at(mount, "source");
        print_text(i ? "" : "\nMounts\n");
        print_line("  %-34s %s%s%s%s", json_text_at(mount, "target"), json_text_at(mount, "kind"),
                   *source ? " " : "", source,
                   json_is_true(json_at(mount, "read_only")) ? " (read-only)" : "");
    }
}

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)err;
    OWNED_JSON json_t *findings = doctor_run();
    if (args_has(args, &option_json)) {
        print_json(findings);
    } else {
        print_checks(json_at(findings, "checks"));
        print_layout(json_at(findings, "layout"));
    }
    *status = json_is_true(json_at(findings, "ok")) ? 0 : ERR_FAILURE;
    return true;
}

const struct command cmd_doctor = {
    .name = "doctor",
    .summary = "Check each precondition and show the layout",
    .details = "It changes nothing, and exits with 1 if a check fails.\n",
    .options = OPTIONS(&option_json),
    .run = run,
};
