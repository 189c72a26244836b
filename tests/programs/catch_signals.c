/* catch_signals: says the number of each signal that it gets, and exits with 3 after SIGTERM. */
#include "common.h"

int main(void) {
    sigset_t all;
    CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    say("ready", getpid());
    for (int number = 0; number != SIGTERM;) {
        char key[32];
        if ((number = sigwaitinfo(&all, NULL)) < 0) continue;
        snprintf(key, sizeof key, "signal%d", number);
        say(key, 1);
    }
    return 3;
}
