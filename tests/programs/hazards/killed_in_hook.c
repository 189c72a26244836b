/* killed_in_hook: kills children that do nothing but call hooks, and then calls them itself. */
#include "hazard.h"

int main(void) {
    miss();
    for (int round = 0; round < 100; round++) {
        int ready[2], status;
        CHECK(pipe(ready) == 0);
        pid_t child = fork();
        if (child == 0) {
            close(ready[1]);
            /* It unmaps nothing, so that most of the time is spent in the hook. */
            for (;;) munmap((void *)PAGE, PAGE);
        }
        CHECK(close(ready[1]) == 0 && read(ready[0], &status, 1) == 0 && close(ready[0]) == 0);
        usleep(round);
        CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
        CHECK(WTERMSIG(status) == SIGKILL);
        use_hooks(-1);
    }
    say_children();
}
