/* callers FILE: misses and first touches, each from a function of its own. FILE has 700 pages. */
#include "pace.h"

#define APART __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
/* No page is larger. */
#define LARGEST_PAGE 65536
#define ALIGNED __attribute__((aligned(LARGEST_PAGE)))

const char cold_table[20 * LARGEST_PAGE] ALIGNED = {1};
char zeroed_table[30 * LARGEST_PAGE] ALIGNED;
static size_t page_size;

#define EACH(first, count) for (size_t i = (first); pace(), i < (first) + (count); i++)
#define BYTE(start) (*(volatile char *)((start) + i * page_size))

APART void miss_100(const char *map) { EACH(0, 100) (void)BYTE(map); }
APART void miss_200(const char *map) { EACH(100, 200) (void)BYTE(map); }
APART void miss_300(const char *map) { EACH(0, 300) (void)BYTE(map + (599 - 2 * i) * page_size); }
APART void left(const char *map) { miss_100(map); miss_200(map); STAY(); }
APART void right(const char *map) { miss_300(map); STAY(); }

APART void load(char *map) { EACH(600, 10) (void)BYTE(map); }
APART void store(char *map) { EACH(610, 20) BYTE(map) = 1; }
APART void update(char *map) {
    EACH(630, 30) __atomic_fetch_add(map + i * page_size, 1, __ATOMIC_RELAXED);
}

APART int compare(const void *a, const void *b) {
    pace();
    return **(const char *const *)a - **(const char *const *)b;
}
APART void sort(const char *map) {
    const char *keys[40];
    EACH(0, 40) keys[i] = map + (660 + i) * page_size;
    qsort(keys, 40, sizeof *keys, compare);
    STAY();
}

APART void read_table(void) { EACH(0, 20) (void)BYTE(cold_table); }
APART void fill_table(void) { EACH(0, 30) BYTE(zeroed_table) = 1; }
APART void first_touch(size_t pages) {
    char *start = mmap(NULL, pages * page_size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    (void)madvise(start, pages * page_size, MADV_NOHUGEPAGE);
    EACH(0, pages) BYTE(start) = 1;
}
APART void small_cache(void) { first_touch(50); STAY(); }
APART void large_cache(void) { first_touch(150); STAY(); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    page_size = PAGE;
    struct mapping map = no_readahead(map_at(NULL, argv[1], MAP_PRIVATE));
    CHECK(madvise((void *)cold_table, sizeof cold_table, MADV_RANDOM) == 0);
    (void)madvise(zeroed_table, sizeof zeroed_table, MADV_NOHUGEPAGE);
    left(map.start);
    right(map.start);
    sort(map.start);
    CHECK(mprotect(map.start, map.size, PROT_READ | PROT_WRITE) == 0);
    load(map.start);
    store(map.start);
    update(map.start);

    int self = open(argv[0], O_RDONLY);
    CHECK(self >= 0 && fdatasync(self) == 0 && posix_fadvise(self, 0, 0, POSIX_FADV_DONTNEED) == 0);
    read_table();
    fill_table();
    small_cache();
    large_cache();
    await_test("done");
    return 0;
}
