/* disturb FILE HOW: reads 50 scattered pages of a file, does HOW, and reads 50 more. It writes 10 of
 * each 50, unless the mapping is read-only. */
#include "common.h"
#include <sys/prctl.h>

enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103, DONTNEED_LOCKED = 24 };

static const char *how;
static size_t pages;
static char *start;

static int has(const char *word) {
    return strstr(how, word) != NULL;
}

static void use(size_t from) {
    for (size_t i = from; i < from + 50; i++) {
        volatile char *at = start + i * 7919 % pages * PAGE;
        if (i < from + 10 && !has("readonly")) *at = 1;
        else (void)*at;
    }
}

static void *finish(void *first_thread) {
    CHECK(pthread_join((pthread_t)first_thread, NULL) == 0);
    await_test("paused");
    use(50);
    exit(0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    how = argv[2], pages = 4096;
    size_t size = pages * PAGE, far = has("far") ? 2ul << 30 : 0, room = has("reserve") ? 1ul << 40 : far + size;
    int fd = open(argv[1], O_RDWR);
    start = has("readonly") ? mmap(NULL, room, PROT_READ, MAP_PRIVATE, fd, 0)
                            : mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(start != MAP_FAILED);
    use(0);

    if (far) CHECK(ftruncate(fd, room) == 0 && madvise(start += far, size, MADV_RANDOM) == 0);
    if (has("hide")) {
        CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
        await_test("paused");
    }
    if (has("pageout")) CHECK(msync(start, size, MS_SYNC) == 0 && madvise(start, size, MADV_PAGEOUT) == 0);
    if (has("punch")) CHECK(madvise(start, size, MADV_REMOVE) == 0);
    if (has("drop")) CHECK(madvise(start, size, DONTNEED_LOCKED) == 0);
    if (has("wait")) await_test("waiting");
    if (has("lock")) CHECK(mlock2(start, 256 * PAGE, 0) == 0);
    if (has("guard") && madvise(start, size, GUARD_INSTALL) == 0) CHECK(madvise(start, size, GUARD_REMOVE) == 0);
    if (has("wait")) await_test("changed");
    if (has("reserve")) {
        char text[8192] = "";
        CHECK((start = mremap(start, room, 2 * room, MREMAP_MAYMOVE)) != MAP_FAILED);
        CHECK(read(open("/proc/self/status", O_RDONLY), text, sizeof text - 1) > 0);
        say("page_tables_kb", atoi(strstr(text, "VmPTE:") + 6));
    }
    if (has("orphan")) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, finish, (void *)pthread_self()) == 0);
        pthread_exit(NULL);
    }
    use(50);
    return 0;
}
