/* scan_and_touch SCANNED RANDOM: reads the first file with readahead, and the second without. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    struct mapping scanned = map_at(NULL, argv[1], MAP_SHARED), random = map_random(argv[2]);
    uint64_t before = major_faults(RUSAGE_SELF);
    touch(scanned.start, 0, scanned.pages);
    say("scan_misses", major_faults(RUSAGE_SELF) - before);
    touch(random.start, 0, random.pages);
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
