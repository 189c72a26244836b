/* twice FILE: reads each page, pauses, has the pages evicted, and reads them again. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    struct mapping map = map_random(argv[1]);
    int fd = open(argv[1], O_RDONLY);
    touch(map.start, 0, map.pages);
    await_test("paused");
    CHECK(madvise(map.start, map.size, MADV_DONTNEED) == 0);
    CHECK(fdatasync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    touch(map.start, 0, map.pages);
    return 0;
}
