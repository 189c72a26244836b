/* act STEP...: does each step in turn, on the mapping that it made last.
 *
 *   map PATH | memfd PAGES | device PATH    map it, without readahead
 *   edit PATH                               the same, for writing
 *   open PATH                               for a later `map -`
 *   read | write | sync | unmap             all of the mapping
 *   scan PAGES | scatter PAGES              with readahead: the first pages, or some all over
 *   stride PAGES                            with readahead: one in every so many
 *   unprotect                               make the mapping writable
 *   evict                                   the file, through this mapping
 *   pieces COUNT                            map every other page of the file on its own
 *   workers COUNT                           fork children that idle until this process ends
 *   fork                                    go on in a child, and end the parent
 *   lease | umount PATH                     take a write lease on the file, or unmount
 *   resize PAGES                            the file and the mapping, which moves
 *   close | unlink PATH | rename FROM TO    the file
 *   churn COUNT                             map and unmap anonymous memory
 *   await KEY                               wait for the test
 *   kill | crash | abort | _exit            end
 */
#include "common.h"

#include <sys/mount.h>

static struct mapping map_whole(int fd, size_t size, int protection) {
    char *start = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    CHECK(start != MAP_FAILED);
    return no_readahead((struct mapping){start, size, size / PAGE});
}

static struct mapping resize(int fd, struct mapping map, size_t size) {
    /* Past any address that has been in use, so that the mapping is sure to move. */
    static char *next = (char *)0x2000000000;
    next += 1 << 30;
    if (size < map.size) CHECK(ftruncate(fd, size) == 0);
    CHECK(mremap(map.start, map.size, size, MREMAP_MAYMOVE | MREMAP_FIXED, next) == next);
    return (struct mapping){next, size, size / PAGE};
}

static int lifeline[2];

static void end_workers(void) {
    CHECK(close(lifeline[1]) == 0);
    while (wait(NULL) > 0) continue;
}

static void start_workers(int count) {
    CHECK(pipe(lifeline) == 0);
    for (char byte; count > 0; count--)
        if (fork() == 0) _exit(close(lifeline[1]) || read(lifeline[0], &byte, 1));
    CHECK(atexit(end_workers) == 0);
}

int main(int argc, char **argv) {
    struct mapping map = {0};
    int fd = -1;
    const char *address = getenv("FAULTMAP_RECORDING");
    if (address) say("recorder", atoi(address));
    CHECK(argc > 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    for (char **word = argv + 1; *word; word++) {
#define STEP(name) (strcmp(*word, name) == 0)
        if (STEP("map")) {
            if (strcmp(*++word, "-") && (fd = open(*word, O_RDWR)) < 0) fd = open(*word, O_RDONLY);
            map = map_whole(fd, lseek(fd, 0, SEEK_END), PROT_READ);
        } else if (STEP("edit")) {
            CHECK((fd = open(*++word, O_RDWR)) >= 0);
            map = map_whole(fd, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE);
        } else if (STEP("open")) {
            CHECK((fd = open(*++word, O_RDWR)) >= 0);
        } else if (STEP("lease")) {
            CHECK(fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
        } else if (STEP("umount")) {
            CHECK(umount(*++word) == 0);
        } else if (STEP("sync")) {
            CHECK(msync(map.start, map.size, MS_SYNC) == 0);
        } else if (STEP("scan")) {
            CHECK(madvise(map.start, map.size, MADV_NORMAL) == 0);
            touch(map.start, 0, atoi(*++word));
        } else if (STEP("stride")) {
            CHECK(madvise(map.start, map.size, MADV_NORMAL) == 0);
            for (size_t page = 0, step = atoi(*++word); page < map.pages; page += step) touch(map.start, page, 1);
        } else if (STEP("scatter")) {
            CHECK(madvise(map.start, map.size, MADV_NORMAL) == 0);
            for (int left = atoi(*++word); left > 0; left--) touch(map.start, rand() % map.pages, 1);
        } else if (STEP("unprotect")) {
            CHECK(mprotect(map.start, map.size, PROT_READ | PROT_WRITE) == 0);
        } else if (STEP("evict")) {
            CHECK(madvise(map.start, map.size, MADV_DONTNEED) == 0);
            CHECK(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
        } else if (STEP("pieces")) {
            for (size_t i = atoi(*++word); i > 0; i--)
                CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 2 * i * PAGE) != MAP_FAILED);
        } else if (STEP("workers")) {
            start_workers(atoi(*++word));
        } else if (STEP("fork")) {
            if (fork() != 0) _exit(0);
        } else if (STEP("memfd")) {
            size_t size = atoi(*++word) * PAGE;
            CHECK((fd = memfd_create("scratch", 0)) >= 0 && ftruncate(fd, size) == 0);
            map = map_whole(fd, size, PROT_READ | PROT_WRITE);
        } else if (STEP("device")) {
            fd = open(*++word, O_RDONLY);
            CHECK(mmap(NULL, 1024 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
        } else if (STEP("read")) {
            touch(map.start, 0, map.pages);
        } else if (STEP("write")) {
            for (size_t page = 0; page < map.pages; page++) map.start[page * PAGE] = 1;
        } else if (STEP("unmap")) {
            unmap(map);
        } else if (STEP("resize")) {
            map = resize(fd, map, atoi(*++word) * PAGE);
        } else if (STEP("close")) {
            CHECK(close(fd) == 0);
        } else if (STEP("unlink")) {
            CHECK(unlink(*++word) == 0);
        } else if (STEP("rename")) {
            CHECK(rename(word[1], word[2]) == 0);
            word += 2;
        } else if (STEP("churn")) {
            for (int left = atoi(*++word); left > 0; left--)
                CHECK(munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE) == 0);
        } else if (STEP("await")) {
            await_test(*++word);
        } else {
            say("total", major_faults(RUSAGE_SELF));
            if (STEP("kill")) raise(SIGKILL);
            if (STEP("crash")) touch(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, 1);
            if (STEP("abort")) abort();
            CHECK(STEP("_exit"));
            _exit(5);
        }
    }
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
