/* pressure STEP...: does each step in turn, on all the mappings that it has made.
 *
 *   file PATH | private PATH | anon MIB    map it; the last two are written too
 *   random                                 turn readahead off, by a call that the library does not report
 *   scatter COUNT | scan PASSES            read pages all over, or all in order
 *   thrash                                 say "thrashing", and read pages all over until killed
 *   await KEY                              wait for the test
 */
#include "common.h"

#include <sys/syscall.h>

static struct mapping maps[64];
static int count;

static void add_written(int fd, size_t size) {
    int flags = MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0);
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    CHECK(start != MAP_FAILED);
    madvise(start, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += PAGE) start[at] = 1;
    maps[count++] = (struct mapping){start, size, size / PAGE};
}

static void scatter(int reads) {
    CHECK(count > 0);
    for (; reads > 0; reads--) {
        struct mapping map = maps[rand() % count];
        touch(map.start, rand() % map.pages, 1);
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    for (char **word = argv + 1; *word; word++) {
#define STEP(name) (strcmp(*word, name) == 0)
        CHECK(count < 64);
        if (STEP("file")) {
            maps[count++] = map_at(NULL, *++word, MAP_SHARED);
        } else if (STEP("private")) {
            int fd = open(*++word, O_RDONLY);
            add_written(fd, lseek(fd, 0, SEEK_END));
        } else if (STEP("anon")) {
            add_written(-1, (size_t)atoi(*++word) << 20);
        } else if (STEP("random")) {
            for (int i = 0; i < count; i++)
                CHECK(syscall(SYS_madvise, maps[i].start, maps[i].size, MADV_RANDOM) == 0);
        } else if (STEP("scatter")) {
            scatter(atoi(*++word));
        } else if (STEP("scan")) {
            for (int passes = atoi(*++word); passes > 0; passes--)
                for (int i = 0; i < count; i++) touch(maps[i].start, 0, maps[i].pages);
        } else if (STEP("thrash")) {
            say("thrashing", getpid());
            for (;;) scatter(1000);
        } else {
            CHECK(STEP("await"));
            await_test(*++word);
        }
    }
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
