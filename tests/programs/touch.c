/* touch FILE...: reads every page of each file without readahead, and leaves it mapped. */
#include "common.h"

int main(int argc, char **argv) {
    say("pid", getpid());
    for (int i = 1; i < argc; i++) {
        struct mapping map = map_random(argv[i]);
        uint64_t before = major_faults(RUSAGE_SELF);
        touch(map.start, 0, map.pages);
        say("misses", major_faults(RUSAGE_SELF) - before);
        say("address", (uintptr_t)map.start);
    }
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
