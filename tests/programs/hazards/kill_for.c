/* kill_for CALL,... COMMAND...: becomes the command, under a filter that kills for those calls. */
#include "filter.h"

#define CALL(name) {#name, SYS_##name}

static const struct {
    const char *name;
    int number;
} known[] = {
    CALL(close_range), CALL(connect),    CALL(eventfd2),        CALL(futex),
    CALL(getpid),      CALL(getppid),    CALL(getrusage),       CALL(madvise), CALL(userfaultfd),
    CALL(mincore),     CALL(mremap),     CALL(memfd_create),    CALL(pidfd_open),
    CALL(socket),      CALL(statx),      CALL(perf_event_open), CALL(lseek),
    CALL(openat),      CALL(newfstatat),
};

int main(int argc, char **argv) {
    int calls[32], count = 0;
    CHECK(argc > 2);
    for (const char *name; (name = strsep(&argv[1], ","));) {
        size_t i = 0;
        while (strcmp(known[i].name, name)) CHECK(++i < sizeof known / sizeof *known);
        calls[count++] = known[i].number;
    }
    struct sock_fprog filter = filter_of(calls, count, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    CHECK(execvp(argv[2], argv + 2) == 0);
}
