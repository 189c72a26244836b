/* overflow RING OLD NEW HOLES: maps OLD, and waits while the test stops the recorder. Then it
 * overfills the `perf` or the `hooks` ring, and replaces OLD with NEW, of which no record survives. */
#include "common.h"
#include <sched.h>

/* perf has a ring for each CPU, and this moves between the first two that are allowed. */
static void move_to(const cpu_set_t *allowed, int nth) {
    cpu_set_t one;
    for (int cpu = 0; cpu < CPU_SETSIZE && nth >= 0; cpu++) {
        if (!CPU_ISSET(cpu, allowed)) continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        nth--;
    }
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

int main(int argc, char **argv) {
    cpu_set_t allowed;
    const char *address = getenv("FAULTMAP_RECORDING");
    CHECK(argc == 5 && address && sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    say("recorder", atoi(address));
    struct mapping old = map_random(argv[2]), new, holes = map_random(argv[4]);
    await_test("mapped");

    move_to(&allowed, 0);
    if (strcmp(argv[1], "perf") == 0) {
        touch(holes.start, 0, holes.pages);
        new = no_readahead(map_at(old.start, argv[3], MAP_SHARED | MAP_FIXED));
    } else {
        new = map_random(argv[3]);
        for (int i = 0; i < 300000; i++) no_readahead(holes);
        new.start = mremap(new.start, new.size, new.size, MREMAP_MAYMOVE | MREMAP_FIXED, old.start);
        CHECK(new.start == old.start);
    }
    move_to(&allowed, 1);
    touch(new.start, 0, new.pages / 2);
    await_test("flooded");

    touch(new.start, new.pages / 2, new.pages / 2);
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
