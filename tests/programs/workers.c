/* workers COLD WARM PAGES...: forks a worker per count, which reads that many pages of its own
 * from each of two inherited mappings. The parent then reads what is left. */
#include "common.h"

int main(int argc, char **argv) {
    struct mapping cold = map_random(argv[1]), warm = map_random(argv[2]);
    pid_t workers[argc];
    size_t next = 0;
    for (int i = 3; i < argc; i++) {
        size_t pages = atoi(argv[i]);
        CHECK((workers[i] = fork()) >= 0);
        if (workers[i] == 0) {
            touch(cold.start, next, pages);
            touch(warm.start, next, pages);
            _exit(0);
        }
        say("worker", workers[i]);
        next += pages;
    }
    for (int i = 3; i < argc; i++) reap(workers[i]);
    touch(cold.start, next, cold.pages - next);
    say("pid", getpid());
    say("total", major_faults(RUSAGE_SELF) + major_faults(RUSAGE_CHILDREN));
    return 0;
}
