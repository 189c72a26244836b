/* heap: says what the heap holds as main starts. It has $HANDLERS exit handlers by then. */
#include "hazard.h"

#include <malloc.h>

static void nothing(void) {}

__attribute__((constructor)) static void add_handlers(void) {
    const char *count = getenv("HANDLERS");
    for (int left = count ? atoi(count) : 0; left > 0; left--) CHECK(atexit(nothing) == 0);
}

int main(void) {
    struct mallinfo2 heap = mallinfo2();
    say("size", heap.arena);
    say("used", heap.uordblks);
    say("free", heap.fordblks);
    say("free_blocks", heap.ordblks + heap.smblks);
    say("mapped", heap.hblkhd);
    miss();
}
