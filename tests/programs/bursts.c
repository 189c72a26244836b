/* bursts FILE INTERVAL_MS PAGES...: reads each count of new pages early in an interval of the
 * wall clock, with a whole idle interval between bursts. It says when each one began and ended. */
#include "common.h"

int main(int argc, char **argv) {
    struct mapping map = map_random(argv[1]);
    uint64_t interval = atoi(argv[2]) * 1000000ull;
    size_t next = 0;
    for (int i = 3; i < argc; i++) {
        uint64_t due = (now_ns(CLOCK_REALTIME) / interval + (i == 3 ? 1 : 2)) * interval + interval / 5;
        struct timespec wake = {due / 1000000000, due % 1000000000};
        CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &wake, NULL) == 0);
        say("began_ns", now_ns(CLOCK_REALTIME));
        touch(map.start, next, atoi(argv[i]));
        say("ended_ns", now_ns(CLOCK_REALTIME));
        next += atoi(argv[i]);
    }
    return 0;
}
