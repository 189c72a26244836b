/* backtraces FILE: misses 100 pages under each of four kinds of caller. Says what backtrace() finds. */
#include "pace.h"
#include <execinfo.h>

#define FRAME __attribute__((noipa))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("")

static struct mapping map;
static size_t next;

FRAME static void leaf(const char *key) {
    void *frames[32];
    int count = backtrace(frames, 32);
    for (int i = 1; i < count; i++) say(key, (uintptr_t)frames[i]);
    for (size_t end = next + 100; next < end; next++) {
        pace();
        (void)*(volatile char *)(map.start + next * PAGE);
    }
}

FRAME static void direct(void) {
    leaf("direct");
    STAY();
}

FRAME static int compare(const void *a, const void *b) {
    leaf("library");
    return *(const char *)a - *(const char *)b;
}

FRAME static void deep(int levels) {
    volatile char filler[1024];
    filler[0] = 0;
    levels ? deep(levels - 1) : leaf("deep");
    (void)filler[0];
}

FRAME static void handler(int signal) {
    (void)signal;
    leaf("signal");
    STAY();
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    map = map_random(argv[1]);
    char pair[] = {2, 1};
    direct();
    qsort(pair, 2, 1, compare);
    deep(100);
    CHECK(signal(SIGUSR1, handler) != SIG_ERR && raise(SIGUSR1) == 0);
    /* The test says when the program may end, so that no stack has to be hurried. */
    await_test("done");
    return 0;
}
