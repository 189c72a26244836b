/* scan FILE STEP...: maps the file, with MAP_POPULATE if the first step is "populate", and takes
 * each step in turn. A step that it does not know is a key to say before it waits for the test. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc > 2);
    int populate = !strcmp(argv[2], "populate");
    uint64_t before = major_faults(RUSAGE_SELF);
    struct mapping map = map_at(NULL, argv[1], MAP_SHARED | (populate ? MAP_POPULATE : 0));
    for (int i = 2 + populate; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "read"))
            touch(map.start, 0, map.pages);
        else if (!strcmp(step, "unmap"))
            unmap(map);
        else if (!strcmp(step, "release")) /* Only pages that nobody maps can be evicted. */
            CHECK(madvise(map.start, map.size, MADV_DONTNEED) == 0);
        else if (!strcmp(step, "random"))
            no_readahead(map);
        else if (!strcmp(step, "sequential"))
            CHECK(posix_madvise(map.start, map.size, POSIX_MADV_SEQUENTIAL) == 0);
        else if (!strcmp(step, "willneed"))
            CHECK(madvise(map.start, map.size, MADV_WILLNEED) == 0);
        else if (!strcmp(step, "normal"))
            CHECK(madvise(map.start, map.size, MADV_NORMAL) == 0);
        else if (!strcmp(step, "lock"))
            CHECK(mlock(map.start, map.size) == 0);
        else if (!strcmp(step, "unlock"))
            CHECK(munlock(map.start, map.size) == 0);
        else if (!strcmp(step, "write")) {
            int fd = open("copy", O_WRONLY | O_CREAT | O_TRUNC, 0600);
            CHECK(fd >= 0 && write(fd, map.start, map.size) == (ssize_t)map.size);
        } else
            await_test(step);
    }
    say("misses", major_faults(RUSAGE_SELF) - before);
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
