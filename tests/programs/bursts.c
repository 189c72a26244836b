/* bursts FILE INTERVAL_MS PAGES...: reads each count of new pages early in an interval of the
 * wall clock, with a whole idle interval between bursts. It says when each one began and ended. */
#include "common.h"

static uint64_t now_ns(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

int main(int argc, char **argv) {
    struct mapping map = map_random(argv[1]);
    uint64_t interval = atoi(argv[2]) * 1000000ull;
    size_t next = 0;
    for (int i = 3; i < argc; i++) {
        uint64_t due = (now_ns() / interval + (i == 3 ? 1 : 2)) * interval + interval / 5;
        struct timespec wake = {due / 1000000000, due % 1000000000};
        CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &wake, NULL) == 0);
        say("began_ns", now_ns());
        touch(map.start, next, atoi(argv[i]));
        say("ended_ns", now_ns());
        next += atoi(argv[i]);
    }
    return 0;
}
