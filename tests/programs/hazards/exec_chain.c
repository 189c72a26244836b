/* exec_chain COUNT: replaces itself that many times, with a signal blocked and one ignored. */
#include "hazard.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    say_state();
    if (atoi(argv[1]) == 0) return miss(), 0;
    char rest[16];
    snprintf(rest, sizeof rest, "%d", atoi(argv[1]) - 1);
    sigset_t set;
    CHECK(!sigemptyset(&set) && !sigaddset(&set, SIGUSR1) && !sigprocmask(SIG_BLOCK, &set, NULL));
    CHECK(raise(SIGUSR1) == 0 && signal(SIGHUP, SIG_IGN) != SIG_ERR);
    CHECK(execl(argv[0], argv[0], rest, NULL) == 0);
}
