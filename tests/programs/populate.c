/* populate HOW FILE...: has the kernel load the files in one of its ways, and says what that took. */
#include "common.h"

static const char *how;
static uint64_t took, misses;

static int is(const char *way) {
    return strcmp(how, way) == 0;
}

#define TIMED(call)                                                                     \
    do {                                                                                \
        uint64_t before = major_faults(RUSAGE_THREAD), began = now_ns(CLOCK_MONOTONIC); \
        call;                                                                           \
        took += now_ns(CLOCK_MONOTONIC) - began;                                        \
        misses += major_faults(RUSAGE_THREAD) - before;                                 \
    } while (0)

static void load(const char *path) {
    int flags = is("mmap") ? MAP_POPULATE : is("locked") ? MAP_LOCKED : 0;
    if (flags || is("future")) {
        TIMED(map_at(NULL, path, MAP_SHARED | flags));
        return;
    }
    struct mapping map = map_at(NULL, path, MAP_SHARED);
    if (is("random") || is("halves")) no_readahead(map);
    if (is("mlock")) TIMED(CHECK(mlock(map.start, map.size) == 0));
    if (is("willneed")) TIMED(CHECK(posix_madvise(map.start, map.size, POSIX_MADV_WILLNEED) == 0));
    if (is("madvise") || is("random")) TIMED(CHECK(madvise(map.start, map.size, MADV_POPULATE_READ) == 0));
    if (is("halves")) {
        TIMED(CHECK(madvise(map.start, map.size / 2, MADV_POPULATE_READ) == 0));
        touch(map.start, map.pages / 2, map.pages / 2);
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    how = argv[1];
    if (is("future")) CHECK(mlockall(MCL_FUTURE) == 0);
    for (int i = 2; i < argc; i++) load(argv[i]);
    if (is("heap")) CHECK(mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    if (is("all") || is("heap")) TIMED(CHECK(mlockall(MCL_CURRENT) == 0));
    if (is("anonymous")) {
        void *start = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        CHECK(start != MAP_FAILED && mlock(start, 1 << 20) == 0);
    }
    say("populate_us", took / 1000 + 1);
    say("misses", misses);
    return 0;
}
