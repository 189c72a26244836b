/* Keeps a program from outrunning the ring of stacks, the smallest of which holds 15. */
#pragma once
#include "common.h"

/* Call it before each fault. It pauses the first time, and then after every ten faults. */
static void pace(void) {
    static long next_pause;
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    long faults = usage.ru_minflt + usage.ru_majflt;
    if (faults < next_pause) return;
    next_pause = faults + 10;
    await_test("paused");
}
