/* map_loop FILE COUNT: maps FILE, touches its first page and unmaps it, COUNT times. */
#include "bench.h"

int main(int argc, char **argv) {
    require(argc == 3, "usage: map_loop FILE COUNT");
    long count = atol(argv[2]);
    int file = open(argv[1], O_RDONLY);
    require(file >= 0, argv[1]);
    size_t size = (size_t)lseek(file, 0, SEEK_END);

    long long start = now_ns();
    for (long i = 0; i < count; i++) {
        volatile char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
        require(map != MAP_FAILED, "mmap");
        (void)map[0];
        require(munmap((void *)map, size) == 0, "munmap");
    }
    print_work_since(start);
    return 0;
}
