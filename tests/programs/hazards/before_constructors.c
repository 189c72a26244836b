/* before_constructors: maps memory before any library has been initialised. */
#include "hazard.h"

static void early(void) {
    use_hooks(-1);
    say("early", 1);
}

__attribute__((section(".preinit_array"), used)) static void (*const entry)(void) = early;

int main(void) {
    miss();
}
