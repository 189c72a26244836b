/* two_files FIRST SECOND STEPS TIMES: in each step, reads a random page of the second file and TIMES
 * as many of the first, and pauses. Says how many misses each file took. With a fifth argument, the
 * second file has readahead. */
#include "common.h"

static uint64_t misses_at_random(struct mapping map, int pages) {
    uint64_t before = major_faults(RUSAGE_SELF);
    while (pages-- > 0) touch(map.start, (size_t)random() % map.pages, 1);
    return major_faults(RUSAGE_SELF) - before;
}

int main(int argc, char **argv) {
    CHECK(argc >= 5);
    struct mapping first = map_random(argv[1]);
    struct mapping second = argc > 5 ? map_at(NULL, argv[2], MAP_SHARED) : map_random(argv[2]);
    uint64_t of_first = 0, of_second = 0;
    for (int step = atoi(argv[3]); step > 0; step--) {
        of_first += misses_at_random(first, atoi(argv[4]));
        of_second += misses_at_random(second, 1);
        usleep(500);
    }
    say("first", of_first);
    say("second", of_second);
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
