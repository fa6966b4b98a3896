/* Takes the snapshot that PID 1 takes at the start, into the folder that is named. */
#include "entrypoint/autosave/autosave.h"
#include "protocol/paths.h"

int main(int argc, char **argv)
{
    if (argc != 2)
        return ERR_USAGE;
    struct err err;
    struct autosave autosave = {.root = "", .home = PATH_HOME, .state = argv[1]};
    if (autosave_begin(&autosave, &err))
        return 0;
    log_error(&err);
    return ERR_FAILURE;
}
