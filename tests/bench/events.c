/* Prints the seconds that a newly forked process, as a recorder is, needs for a run's two events.
 */
#include "events/events.h"
#include "run/record/record.h"

#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
    OWNED_RECORD struct record record = RECORD_NONE;
    record.id = record_new_id();
    record_set_result(&record, &(struct run_result){0});
    int status;
    if (fork() != 0)
        return wait(&status) < 0 || status != 0;
    int64_t began = clock_wall_us();
    for (int i = 0; i < 2; i++) {
        OWNED_FD int log = events_lock("/bench", ERR_IGNORED);
        if (log < 0 || !record_add_event(&record, log, i ? EVENT_RUN_FINISHED : EVENT_RUN_STARTED,
                                         ERR_IGNORED))
            return 1;
    }
    OWNED_BUF struct buf line = {0};
    buf_addf(&line, "%f\n", (double)(clock_wall_us() - began) / 1e6);
    return !fd_write_all(STDOUT_FILENO, line.data, line.len);
}
