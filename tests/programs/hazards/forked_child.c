/* forked_child: prints the state of a child that calls hooks and exits, and goes on after it. */
#include "hazard.h"

int main(void) {
    if (fork() == 0) {
        use_hooks(-1);
        say_state();
        exit(7);
    }
    say_children();
    say_descriptors();
    miss();
}
