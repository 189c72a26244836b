/* timed FILE random|sequential|warm: reads a file, and says how long its faulting reads took. */
#include "common.h"

static struct rusage usage(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int is_random = strcmp(argv[2], "random") == 0;
    struct mapping map = is_random ? map_random(argv[1]) : map_at(NULL, argv[1], MAP_SHARED);
    uint64_t total = 0, longest = 0, count = 0, stalls = 0;
    now_ns(CLOCK_MONOTONIC);
    struct rusage before = usage();
    for (size_t i = 0; i < map.pages; i++) {
        uint64_t began = now_ns(CLOCK_MONOTONIC);
        touch(map.start, is_random ? i * 7919 % map.pages : i, 1);
        uint64_t took = now_ns(CLOCK_MONOTONIC) - began;
        struct rusage after = usage();
        if (after.ru_minflt + after.ru_majflt > before.ru_minflt + before.ru_majflt) {
            total += took;
            longest = took > longest ? took : longest;
            count++;
            stalls += after.ru_majflt > before.ru_majflt || after.ru_nvcsw > before.ru_nvcsw;
        }
        before = after;
    }
    say("stalls", stalls);
    say("fault_us", total / 1000);
    say("longest_ns", longest);
    say("faults", count);
    return 0;
}
