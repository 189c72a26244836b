/* steady warm FILE | idle FILE | malloc | flood: programs that never wait for a disk. */
#include "bench.h"
#include <string.h>

static volatile char *map_whole(const char *path, size_t *size) {
    int file = open(path, O_RDONLY);
    require(file >= 0, path);
    *size = (size_t)lseek(file, 0, SEEK_END);
    volatile char *map = mmap(NULL, *size, PROT_READ, MAP_SHARED, file, 0);
    require(map != MAP_FAILED, "mmap");
    return map;
}

int main(int argc, char **argv) {
    require(argc >= 2, "usage: steady warm FILE | idle FILE | malloc | flood");
    size_t size, page = (size_t)sysconf(_SC_PAGESIZE);
    long long start = now_ns();
    if (strcmp(argv[1], "warm") == 0) {
        volatile char *map = map_whole(argv[2], &size);
        for (unsigned long long i = 0; i < 100000000; i++) (void)map[i * 2654435761ULL % size];
    } else if (strcmp(argv[1], "idle") == 0) {
        map_whole(argv[2], &size);
        sleep(12);
    } else if (strcmp(argv[1], "malloc") == 0) {
        void *volatile blocks[1024] = {0};
        for (unsigned long long i = 0; i < 50000000; i++) {
            free(blocks[i % 1024]);
            blocks[i % 1024] = malloc(16 + i * 7919 % 2000);
        }
    } else {
        /* Reading untouched memory maps the zero page, which is the quickest fault that there is. */
        size = 4096 * page;
        char *map = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(map != MAP_FAILED && madvise(map, size, MADV_NOHUGEPAGE) == 0, "mmap");
        for (int round = 0; round < 500; round++) {
            for (size_t at = 0; at < size; at += page) (void)*(volatile char *)(map + at);
            require(madvise(map, size, MADV_DONTNEED) == 0, "madvise");
        }
    }
    print_work_since(start);
    return 0;
}
