/* reuse FILE...: maps, reads and unmaps each file in turn, all at one address. */
#include "common.h"

int main(int argc, char **argv) {
    /* Far from where the kernel puts mappings, so that no other thread takes it in between. */
    char *address = (char *)(1ull << 37);
    for (int i = 1; i < argc; i++) {
        /* Every file gets room for 16 pages, so that the next one fits where it was. */
        struct stat status;
        int fd = open(argv[i], O_RDONLY);
        CHECK(fd >= 0 && fstat(fd, &status) == 0 && (size_t)status.st_size <= 16 * PAGE);
        char *start = mmap(address, 16 * PAGE, PROT_READ, MAP_SHARED, fd, 0);
        CHECK(start == address && close(fd) == 0);
        struct mapping map = no_readahead((struct mapping){start, 16 * PAGE, 16});
        touch(start, 0, status.st_size / PAGE);
        unmap(map);
    }
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
