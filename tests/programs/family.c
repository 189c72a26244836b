/* family FATE FILE OTHER: a child reads FILE and is killed. FATE says who learns of its totals:
 *
 *   waited      its parent
 *   abandoned   nobody: its parent ends without waiting
 *   orphaned    nobody: its parent has ended before it
 *   ignored     nobody: SIGCHLD is ignored
 *   nocldwait   nobody: the same by a flag, which /proc does not show
 *
 * Before that, the parent waits for another child, which loads OTHER in a way that perf cannot see.
 * Each process says its own misses. */
#include "common.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

static void family(const char *fate, const char *file, const char *other) {
    pid_t child = fork();
    if (child == 0) {
        struct mapping map = map_random(other);
        if (madvise(map.start, map.size, MADV_POPULATE_READ) != 0) touch(map.start, 0, map.pages);
        say("own", major_faults(RUSAGE_SELF));
        raise(SIGKILL);
    }
    CHECK(waitpid(child, NULL, 0) == child);

    struct sigaction action = {.sa_handler = strcmp(fate, "ignored") ? SIG_DFL : SIG_IGN,
                               .sa_flags = strcmp(fate, "nocldwait") ? 0 : SA_NOCLDWAIT};
    CHECK(sigaction(SIGCHLD, &action, NULL) == 0);
    int is_orphaned = strcmp(fate, "orphaned") == 0;
    pid_t parent = getpid();
    if ((child = fork()) == 0) {
        while (is_orphaned && getppid() == parent) usleep(100);
        struct mapping map = map_random(file);
        touch(map.start, 0, map.pages);
        say("own", major_faults(RUSAGE_SELF));
        raise(SIGKILL);
    }
    siginfo_t info;
    if (!is_orphaned) waitid(P_PID, child, &info, WEXITED | (strcmp(fate, "abandoned") ? 0 : WNOWAIT));
    say("own", major_faults(RUSAGE_SELF));
}

int main(int argc, char **argv) {
    int all_alive[2];
    char byte;
    CHECK(argc == 4 && pipe(all_alive) == 0);
    pid_t parent = fork();
    if (parent == 0) {
        family(argv[1], argv[2], argv[3]);
        return 0;
    }
    reap(parent);
    CHECK(close(all_alive[1]) == 0 && read(all_alive[0], &byte, 1) == 0);
    say("own", major_faults(RUSAGE_SELF));
    return 0;
}
