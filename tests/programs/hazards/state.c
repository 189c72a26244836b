/* state: prints what a process can find out about itself at its start. */
#include "hazard.h"

int main(void) {
    say("errno", errno);
    say_state();
    miss();
    say_state();
    return 3;
}
