/* user_namespace: enters a new user namespace, which only a process with one thread may. */
#include "hazard.h"

#include <sched.h>

int main(void) {
    say("errno", unshare(CLONE_NEWUSER) ? errno : 0);
    miss();
}
