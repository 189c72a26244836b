/* scale CASE COUNT: maps files in the current folder, at a scale that tries a recorder.
 *
 *   live    holds COUNT files mapped for 12 seconds
 *   brief   maps, touches and unmaps one of 1,000 files, COUNT times
 *   threads has COUNT threads alive at once, which each miss on 20 pages
 *   faults  misses COUNT times in a file that is all hole, so that no disk slows it down
 *   sparse  maps a file with a hole of COUNT GiB, and reads scattered pages for 12 seconds */
#include "bench.h"
#include <pthread.h>
#include <string.h>

enum { SECONDS = 12 };

static int open_file(long number, off_t size) {
    char name[64];
    snprintf(name, sizeof name, "%020ld.segment.index", number);
    int file = open(name, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, size) == 0, name);
    return file;
}

static volatile char *map(int file, size_t size) {
    volatile char *start = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    require(start != MAP_FAILED, "mmap");
    return start;
}

static pthread_barrier_t all_alive;

static void *miss_twenty(void *start) {
    pthread_barrier_wait(&all_alive);
    for (long i = 0; i < 20; i++) (void)((volatile char *)start)[i * getpagesize()];
    return NULL;
}

static volatile char *map_hole(size_t size) {
    volatile char *start = map(open_file(0, size), size);
    require(madvise((void *)start, size, MADV_RANDOM) == 0, "madvise");
    return start;
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: scale live|brief|threads|faults|sparse COUNT");
    long count = atol(argv[2]);
    size_t page = (size_t)getpagesize();
    if (strcmp(argv[1], "live") == 0) {
        for (long number = 0; number < count; number++) {
            int file = open_file(number, page);
            (void)map(file, page)[0];
            close(file);
        }
        sleep(SECONDS);
    } else if (strcmp(argv[1], "brief") == 0) {
        int files[1000];
        for (int number = 0; number < 1000; number++) files[number] = open_file(number, page);
        for (long number = 0; number < count; number++) {
            volatile char *start = map(files[number % 1000], page);
            (void)start[0];
            require(munmap((void *)start, page) == 0, "munmap");
        }
    } else if (strcmp(argv[1], "threads") == 0) {
        char *start = (char *)map_hole(count * 20 * page);
        pthread_t threads[count];
        pthread_barrier_init(&all_alive, NULL, count);
        for (long i = 0; i < count; i++)
            require(!pthread_create(&threads[i], NULL, miss_twenty, start + i * 20 * page), "thread");
        for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    } else if (strcmp(argv[1], "faults") == 0) {
        enum { PAGES = 20000 };
        volatile char *start = map_hole(PAGES * page);
        int file = open_file(0, PAGES * page);
        for (long i = 0; i < count; i++) {
            (void)start[i * 7919 % PAGES * page];
            if (i % PAGES == PAGES - 1) {
                require(!madvise((void *)start, PAGES * page, MADV_DONTNEED), "madvise");
                require(!posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), "evict");
            }
        }
    } else {
        size_t size = (size_t)count << 30;
        volatile char *start = map_hole(size);
        for (int step = 0; step < SECONDS * 100; step++) {
            (void)start[(size_t)random() % (size / page) * page];
            usleep(10000);
        }
    }
    return 0;
}
