/* stride FILE STEP PASSES HOW: reads every STEPth page, and evicts the file between passes.
 * HOW is "normal", "random", or "populate" to have the kernel load it, without readahead. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 5);
    struct mapping map = map_at(NULL, argv[1], MAP_PRIVATE);
    if (strcmp(argv[4], "normal")) no_readahead(map);
    int fd = open(argv[1], O_RDONLY);
    for (int pass = 0; pass < atoi(argv[3]); pass++) {
        if (pass > 0) {
            CHECK(madvise(map.start, map.size, MADV_DONTNEED) == 0);
            CHECK(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
        }
        if (!strcmp(argv[4], "populate")) CHECK(madvise(map.start, map.size, MADV_POPULATE_READ) == 0);
        for (size_t page = 0; page < map.pages; page += atoi(argv[2])) touch(map.start, page, 1);
    }
    unmap(map);
    return 0;
}
