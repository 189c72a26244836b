/* scale CASE COUNT: maps files in the current folder, at a scale that tries a recorder. The files are
 * all hole, so that no disk slows it down. Each case says above its function what it does. */
#include "../../cdylib/include/faultmap.h"
#include "bench.h"
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

enum { IDLE_SECONDS = 4, MANY = 10000, PAGES = 20000 };

static size_t page;

static int open_file(long number, off_t size) {
    char name[64];
    snprintf(name, sizeof name, "%020ld.segment.index", number);
    int file = open(name, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, size) == 0, name);
    return file;
}

static volatile char *map(int file, size_t size, off_t offset) {
    volatile char *start = mmap(NULL, size, PROT_READ, MAP_SHARED, file, offset);
    require(start != MAP_FAILED, "mmap");
    return start;
}

static volatile char *map_hole(size_t size) {
    volatile char *start = map(open_file(0, size), size, 0);
    require(madvise((void *)start, size, MADV_RANDOM) == 0, "madvise");
    return start;
}

/* Misses so many times in a mapping from `map_hole` of PAGES pages. */
static void miss(volatile char *start, long count) {
    int file = open_file(0, PAGES * page);
    for (long i = 0; i < count; i++) {
        (void)start[i * 7919 % PAGES * page];
        if (i % PAGES == PAGES - 1) {
            require(!madvise((void *)start, PAGES * page, MADV_DONTNEED), "madvise");
            require(!posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), "evict");
        }
    }
}

/* Holds COUNT files mapped. They are made first, so that the mappings come as fast as they can. */
static void live(long count) {
    for (long number = 0; number < count; number++) close(open_file(number, page));
    for (long number = 0; number < count; number++) {
        int file = open_file(number, page);
        (void)map(file, page, 0)[0];
        close(file);
    }
}

/* Maps, touches and unmaps one of 1,000 files, COUNT times. */
static void brief(long count) {
    int files[1000];
    for (int number = 0; number < 1000; number++) files[number] = open_file(number, page);
    for (long number = 0; number < count; number++) {
        volatile char *start = map(files[number % 1000], page, 0);
        (void)start[0];
        require(munmap((void *)start, page) == 0, "munmap");
    }
}

static pthread_barrier_t all_alive;

static void *miss_twenty(void *start) {
    pthread_barrier_wait(&all_alive);
    for (long i = 0; i < 20; i++) (void)((volatile char *)start)[i * page];
    return NULL;
}

/* Has COUNT threads alive at once, which each miss on 20 pages. */
static void threads(long count) {
    char *start = (char *)map_hole(count * 20 * page);
    pthread_t all[count];
    pthread_barrier_init(&all_alive, NULL, count);
    for (long i = 0; i < count; i++)
        require(!pthread_create(&all[i], NULL, miss_twenty, start + i * 20 * page), "thread");
    for (long i = 0; i < count; i++) pthread_join(all[i], NULL);
}

/* Misses COUNT times. */
static void faults(long count) {
    miss(map_hole(PAGES * page), count);
}

/* Reads scattered pages of a file of COUNT GiB, a hundred a second. */
static void sparse(long count) {
    size_t size = (size_t)count << 30;
    volatile char *start = map_hole(size);
    for (int step = 0; step < IDLE_SECONDS * 100; step++) {
        (void)start[(size_t)random() % (size / page) * page];
        usleep(10000);
    }
}

/* Forks COUNT idle workers, which inherit one mapping. */
static void workers(long count) {
    miss(map_hole(PAGES * page), 100);
    for (long i = 0; i < count; i++) {
        if (fork() != 0) continue;
        sleep(IDLE_SECONDS);
        _exit(0);
    }
}

static void map_many(long count) {
    int file = open_file(1, 2 * count * page);
    for (long i = 0; i < count; i++) map(file, page, 2 * i * page);
}

/* The same, with MANY mappings. */
static void heirs(long count) {
    map_many(MANY);
    workers(count);
}

/* Misses 200,000 times under COUNT tags that all overlap. */
static void tags(long count) {
    volatile char *start = map_hole(PAGES * page);
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "tag%ld", i % 100);
        faultmap_tag((char *)start + i * 8, PAGES * page - count * 8, name, NULL);
    }
    miss(start, 200000);
}

/* Reads a file now and then, beside COUNT mappings of another. */
static void ticks(long count) {
    map_many(count);
    sparse(1);
}

/* Maps COUNT MB, touches a page and unmaps them, 100 times. */
static void glance(long count) {
    int file = open_file(0, count * 1000000);
    for (int i = 0; i < 100; i++) {
        volatile char *start = map(file, count * 1000000, 0);
        (void)start[0];
        require(munmap((void *)start, count * 1000000) == 0, "munmap");
    }
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(long);
    } cases[] = {CASE(live),    CASE(brief), CASE(threads), CASE(faults), CASE(sparse),
                 CASE(workers), CASE(heirs), CASE(tags),    CASE(ticks),  CASE(glance)};
    require(argc == 3, "usage: scale CASE COUNT");
    page = (size_t)getpagesize();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        long long start_ns = now_ns();
        cases[i].run(atol(argv[2]));
        print_work_since(start_ns);
        if (cases[i].run == live) sleep(IDLE_SECONDS);
        while (wait(NULL) > 0) continue;
        printf("end_ns=%lld\n", now_ns());
        return 0;
    }
    return 2;
}
