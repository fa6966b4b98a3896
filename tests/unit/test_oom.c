/* Why the kernel killed a process, from the files of each version of cgroups. */
#include "entrypoint/run/run.h"
#include "tests/unit/test_autosave.h"

#define V1_KILLS(count) "oom_kill_disable 0\nunder_oom 0\noom_kill " count "\n"
#define V2_EVENTS(oom, kills) "low 0\nhigh 0\nmax 7\noom " oom "\noom_kill " kills "\n"

static void version_2_counts_the_limit(void **unused)
{
    (void)unused;
    put("cgroup/memory.events", V2_EVENTS("1", "1"));
    struct oom_events before = oom_events_read("cgroup");
    assert_null(oom_kill_reason("cgroup", before));
    put("cgroup/memory.events", V2_EVENTS("1", "2"));
    assert_contains(oom_kill_reason("cgroup", before), "machine ran out of memory");
    put("cgroup/memory.events", V2_EVENTS("2", "2"));
    assert_contains(oom_kill_reason("cgroup", before), "SANDBOX_MEMORY");
}

static void version_1_knows_the_peak(void **unused)
{
    (void)unused;
    put("cgroup/memory/memory.oom_control", V1_KILLS("0"));
    struct oom_events before = oom_events_read("cgroup");
    put("cgroup/memory/memory.oom_control", V1_KILLS("1"));
    put("cgroup/memory/memory.max_usage_in_bytes", "1000000000\n");
    put("cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_contains(oom_kill_reason("cgroup", before), "machine ran out of memory");
    put("cgroup/memory/memory.limit_in_bytes", "64000000000\n");
    assert_contains(oom_kill_reason("cgroup", before), "machine ran out of memory");
    put("cgroup/memory/memory.limit_in_bytes", "1000000000\n");
    assert_contains(oom_kill_reason("cgroup", before), "SANDBOX_MEMORY");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(version_2_counts_the_limit),
        FIXTURE_TEST(version_1_knows_the_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
