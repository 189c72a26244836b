/* reaper [COMMAND...]: becomes a subreaper and then the command; or else collects an orphan. */
#include "hazard.h"

int main(int argc, char **argv) {
    if (argc > 1) CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && execvp(argv[1], argv + 1) == 0);
    if (fork() == 0) _exit(fork() < 0);
    say_children();
    miss();
}
