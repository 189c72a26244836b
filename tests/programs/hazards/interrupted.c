/* interrupted: waits for Ctrl-C, misses as it cleans up, and then dies of the signal. */
#include "hazard.h"

int main(void) {
    sigset_t set;
    CHECK(!sigemptyset(&set) && !sigaddset(&set, SIGINT) && !sigprocmask(SIG_BLOCK, &set, NULL));
    CHECK(signal(SIGINT, SIG_DFL) != SIG_ERR);
    say("ready", 1);
    CHECK(sigwaitinfo(&set, NULL) == SIGINT);
    miss();
    CHECK(raise(SIGINT) == 0 && sigprocmask(SIG_UNBLOCK, &set, NULL) == 0);
}
