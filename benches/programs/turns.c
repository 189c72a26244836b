/* turns misses|warm|malloc|mmap FILE: for each byte of input, works for a few milliseconds and says how long. */
#include "bench.h"
#include <string.h>

#define STRIDE 2654435761ULL

int main(int argc, char **argv) {
    require(argc == 3, "usage: turns misses|warm|malloc|mmap FILE");
    int file = open(argv[2], O_RDONLY);
    require(file >= 0, argv[2]);
    size_t size = (size_t)lseek(file, 0, SEEK_END), page = (size_t)getpagesize();
    volatile char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    require(map != MAP_FAILED && madvise((void *)map, size, MADV_RANDOM) == 0, "mmap");
    void *volatile blocks[1024] = {0};
    unsigned long long step = 0;
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1; fflush(stdout)) {
        long long start = now_ns();
        if (strcmp(argv[1], "misses") == 0) {
            for (int i = 0; i < 100; i++) (void)map[step++ * STRIDE % (size / page) * page];
        } else if (strcmp(argv[1], "warm") == 0) {
            for (int i = 0; i < 200000; i++) (void)map[step++ * STRIDE % size];
        } else if (strcmp(argv[1], "malloc") == 0) {
            for (int i = 0; i < 100000; i++, step++) {
                free(blocks[step % 1024]);
                blocks[step % 1024] = malloc(16 + step * 7919 % 2000);
            }
        } else {
            for (int i = 0; i < 200; i++) {
                volatile char *brief = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
                require(brief != MAP_FAILED, "mmap");
                (void)brief[0];
                require(munmap((void *)brief, size) == 0, "munmap");
            }
        }
        print_work_since(start);
    }
    return 0;
}
