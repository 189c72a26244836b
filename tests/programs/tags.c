/* tags CASE FILE [NAME...]: names parts of FILE through faultmap.h. It is C and C++ alike. */
#undef _GNU_SOURCE /* g++ defines it, and so does common.h */
#include "common.h"
#include <faultmap.h>

static uint64_t tag_pages(struct mapping map, size_t first, size_t count, const char *name) {
    uint64_t id = UINT64_MAX;
    errno = EDOM;
    CHECK(faultmap_tag(map.start + first * PAGE, count * PAGE, name, &id) == 0 && errno == EDOM);
    return id;
}

/* 10 misses in "index", 20 in "heap", 3 in "root" inside "index", and 5 + 7 without a tag. */
static void parts(struct mapping map) {
    uint64_t index = tag_pages(map, 0, 30, "index");
    tag_pages(map, 0, 3, "root");
    CHECK(faultmap_tag(map.start + 30 * PAGE, 40 * PAGE, "heap", NULL) == 0);
    touch(map.start, 0, 13);
    touch(map.start, 30, 20);
    touch(map.start, 70, 5);
    CHECK(faultmap_untag(index) == 0 && faultmap_untag(index) == 0);
    touch(map.start, 13, 7);
    CHECK(dlerror() == NULL);
    say("id", index);
}

static void refusals(struct mapping map) {
    char name[257] = {0};
    uint64_t id = 7;
    CHECK(faultmap_tag(map.start, 1, NULL, &id) == EINVAL && id == 0);
    CHECK(faultmap_untag(id) == 0 && faultmap_untag(12345) == EINVAL);
    CHECK(faultmap_tag(map.start, 1, "", NULL) == EINVAL);
    CHECK(faultmap_tag(map.start, SIZE_MAX, "wraps", NULL) == EINVAL);
    CHECK(faultmap_tag(map.start, 0, "empty", NULL) == 0);
    CHECK(faultmap_tag(NULL, 1, "unmapped", NULL) == 0);
    memset(name, 'n', 256);
    CHECK(faultmap_tag(map.start, PAGE, name, NULL) == ENAMETOOLONG);
    tag_pages(map, 0, 1, name + 1);
    touch(map.start, 0, 2);
}

/* The tag is made while the heap is new, and has to outlast the heap's growth. */
static void heap(void) {
    char *block = (char *)malloc(PAGE);
    CHECK(block && faultmap_tag(block, PAGE, "block", NULL) == 0);
    memset(block, 1, PAGE);
    for (int i = 0; i < 100; i++) {
        void *volatile more = malloc(32 << 10);
        CHECK(more);
    }
    await_test("grown");
    free(block);
}

/* 4 misses here, 6 in a child, and 8 after the mapping has moved. Then 5 in its successor. */
static void lifetime(struct mapping map, const char *path) {
    tag_pages(map, 0, map.pages, "all");
    touch(map.start, 0, 4);
    pid_t child = fork();
    if (child == 0) {
        touch(map.start, 4, 6);
        _exit(0);
    }
    reap(child);
    void *place = mmap(NULL, map.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mremap(map.start, map.size, map.size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
    map.start = (char *)place;
    touch(map.start, 10, 8);
    unmap(map);
    touch(no_readahead(map_at(place, path, MAP_SHARED)).start, 20, 5);
}

/* 100,000 tags, of which every thousandth starts a page. */
static void many(struct mapping map) {
    char name[32];
    for (size_t i = 0; i < 100000; i++) {
        snprintf(name, sizeof name, "t%zu", i);
        CHECK(faultmap_tag(map.start + i / 1000 * PAGE + i % 1000 * 4, 4, name, NULL) == 0);
    }
    touch(map.start, 0, 100);
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    struct mapping map = map_random(argv[2]);
    if (!strcmp(argv[1], "parts")) parts(map);
    if (!strcmp(argv[1], "refusals")) refusals(map);
    if (!strcmp(argv[1], "heap")) heap();
    if (!strcmp(argv[1], "lifetime")) lifetime(map, argv[2]);
    if (!strcmp(argv[1], "many")) many(map);
    for (int i = 3; i < argc; i++) {
        tag_pages(map, i, 1, argv[i]);
        touch(map.start, i, 1);
    }
    return 0;
}
