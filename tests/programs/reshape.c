/* reshape HOW A B: changes a mapping of A (100 pages) while reading it, and maps B (20 pages)
 * where A was. It says how many misses the kernel counted while it read each. */
#include "common.h"

static uint64_t misses(const char *start, size_t first, size_t count) {
    uint64_t before = major_faults(RUSAGE_SELF);
    touch(start, first, count);
    return major_faults(RUSAGE_SELF) - before;
}

static char *map_over(char *address, const char *path) {
    return no_readahead(map_at(address, path, MAP_SHARED | MAP_FIXED)).start;
}

static char *move(char *from, size_t pages, size_t new_pages) {
    char *to = mmap(NULL, new_pages * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(to != MAP_FAILED);
    CHECK(mremap(from, pages * PAGE, new_pages * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    return to;
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    const char *how = argv[1];
    char *a = map_random(argv[2]).start, *b;
    uint64_t on_a = misses(a, 0, 10);

    if (!strcmp(how, "split")) {
        CHECK(munmap(a + 40 * PAGE, 20 * PAGE) == 0);
        on_a += misses(a, 10, 30);
        b = map_over(a + 40 * PAGE, argv[3]);
        on_a += misses(a, 60, 40);
    } else if (!strcmp(how, "protect")) {
        CHECK(mprotect(a + 40 * PAGE, 20 * PAGE, PROT_NONE) == 0);
        on_a += misses(a, 60, 40);
        CHECK(mprotect(a + 40 * PAGE, 20 * PAGE, PROT_READ) == 0);
        on_a += misses(a, 10, 50);
        b = map_random(argv[3]).start;
    } else if (!strcmp(how, "replace")) {
        on_a += misses(a, 40, 5);
        b = map_over(a + 40 * PAGE, argv[3]);
        on_a += misses(a, 10, 30) + misses(a, 60, 40);
    } else if (!strcmp(how, "move")) {
        char *moved = move(a, 100, 100);
        b = map_over(a, argv[3]);
        on_a += misses(moved, 10, 90);
    } else if (!strcmp(how, "move-part")) {
        char *moved = move(a + 40 * PAGE, 20, 20);
        b = map_over(a + 40 * PAGE, argv[3]);
        on_a += misses(moved, 0, 20) + misses(a, 60, 40);
    } else if (!strcmp(how, "grow-in-place")) {
        CHECK(mremap(a, 100 * PAGE, 30 * PAGE, 0) == a);
        CHECK(mremap(a, 30 * PAGE, 80 * PAGE, 0) == a);
        b = map_over(a + 80 * PAGE, argv[3]);
        on_a += misses(a, 10, 70);
    } else {
        CHECK(!strcmp(how, "grow-and-move") && munmap(a + 30 * PAGE, 70 * PAGE) == 0);
        char *moved = move(a, 30, 100);
        b = map_over(a, argv[3]);
        on_a += misses(moved, 10, 90);
    }
    say("a", on_a);
    say("b", misses(b, 0, 20));
    return 0;
}
