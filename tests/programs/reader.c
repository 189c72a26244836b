/* reader STEP...: "open FILE" holds a file, "read" reads all of it, "half" the first half, "map" maps
 * the second half and touches it, "direct" makes reads bypass the cache, "unlink FILE" deletes one, "pool"
 * fills 64 MiB of shared memory, and any other step is a key to say before it waits for the test. */
#include "common.h"

int main(int argc, char **argv) {
    static char buffer[1 << 16] __attribute__((aligned(1 << 16)));
    struct stat status = {0};
    int fd = -1;
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "open")) {
            CHECK(++i < argc && (fd = open(argv[i], O_RDONLY)) >= 0 && fstat(fd, &status) == 0);
        } else if (!strcmp(step, "read") || !strcmp(step, "half")) {
            CHECK(posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM) == 0);
            off_t end = status.st_size / (strcmp(step, "half") ? 1 : 2);
            for (off_t at = 0; at < end; at += sizeof buffer) CHECK(pread(fd, buffer, sizeof buffer, at) > 0);
        } else if (!strcmp(step, "map")) {
            size_t half = status.st_size / 2;
            char *start = mmap(NULL, half, PROT_READ, MAP_SHARED, fd, half);
            CHECK(start != MAP_FAILED);
            touch(no_readahead((struct mapping){start, half, half / PAGE}).start, 0, half / PAGE);
        } else if (!strcmp(step, "direct")) {
            CHECK(fcntl(fd, F_SETFL, O_DIRECT) == 0);
        } else if (!strcmp(step, "unlink")) {
            CHECK(++i < argc && unlink(argv[i]) == 0);
        } else if (!strcmp(step, "pool")) {
            int memory = memfd_create("pool", 0);
            CHECK(memory >= 0 && ftruncate(memory, 64 << 20) == 0);
            char *start = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
            CHECK(start != MAP_FAILED);
            memset(start, 1, 64 << 20);
        } else {
            await_test(step);
        }
    }
    return 0;
}
