/* touch_pages FILE FIRST COUNT...: reads runs of pages without readahead, each run through a
 * mapping of its own that starts at the run. */
#include "common.h"

int main(int argc, char **argv) {
    int fd = open(argv[1], O_RDONLY);
    CHECK(fd >= 0);
    for (int i = 2; i + 1 < argc; i += 2) {
        size_t first = atol(argv[i]), count = atol(argv[i + 1]);
        char *start = mmap(NULL, count * PAGE, PROT_READ, MAP_SHARED, fd, first * PAGE);
        CHECK(start != MAP_FAILED);
        no_readahead((struct mapping){start, count * PAGE, count});
        touch(start, 0, count);
    }
    return 0;
}
