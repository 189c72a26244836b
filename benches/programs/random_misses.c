/* random_misses FILE COUNT: touches COUNT different pages of FILE in a scattered order. */
#include "bench.h"

/* A prime above any page count, so that its multiples visit each page once. */
#define STRIDE 2654435761ULL

int main(int argc, char **argv) {
    require(argc == 3, "usage: random_misses FILE COUNT");
    unsigned long long count = strtoull(argv[2], NULL, 10);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    int file = open(argv[1], O_RDONLY);
    require(file >= 0, argv[1]);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    require(count <= size / page, "the file has too few pages");

    long long start = now_ns();
    volatile char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    require(map != MAP_FAILED, "mmap");
    require(madvise((void *)map, size, MADV_RANDOM) == 0, "madvise");
    for (unsigned long long i = 0; i < count; i++)
        (void)map[i * STRIDE % (size / page) * page];
    print_work_since(start);
    return 0;
}
