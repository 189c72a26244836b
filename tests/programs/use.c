/* use FILE HOW K W: touches K scattered pages of a file and writes W of them. HOW is a list of words. */
#include "common.h"
#include <faultmap.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static const char *how;
static size_t pages, touched, written;

static int has(const char *word) {
    return strstr(how, word) != NULL;
}

static char *scattered(char *start, size_t i) {
    return start + i * 7919 % pages * PAGE;
}

static void use(char *start, size_t from, size_t to) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    for (size_t i = from; i < to; i++) {
        char byte, *at = scattered(start, i);
        if (has("syscalls")) {
            CHECK(write(ends[1], at, 1) == 1 && read(ends[0], i < written ? at : &byte, 1) == 1);
        } else {
            touch(at, 0, 1);
            if (i < written) *(volatile char *)at = 1;
        }
    }
}

static void register_own(char *start, int fd) {
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(uintptr_t)start, pages * PAGE}, UFFDIO_REGISTER_MODE_WP, 0};
    CHECK(fd >= 0 && ioctl(fd, UFFDIO_API, &api) == 0 && ioctl(fd, UFFDIO_REGISTER, &range) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    how = argv[2], touched = atoi(argv[3]), written = atoi(argv[4]);
    struct stat status;
    int fd = open(argv[1], has("readonly") ? O_RDONLY : O_RDWR);
    CHECK(fd >= 0 && fstat(fd, &status) == 0);
    pages = status.st_size / PAGE;
    size_t size = has("reserve") ? 8ull << 40 : pages * PAGE;
    int flags = (has("private") ? MAP_PRIVATE : MAP_SHARED) | (has("populate") ? MAP_POPULATE : 0) |
                (has("locked") ? MAP_LOCKED : 0) | (has("anon") ? MAP_ANONYMOUS : 0);
    char *start = mmap(NULL, size, PROT_READ | (written ? PROT_WRITE : 0), flags, has("anon") ? -1 : fd, 0);
    CHECK(start != MAP_FAILED);
    if (has("random")) CHECK(madvise(start, size, MADV_RANDOM) == 0);
    if (has("tag")) CHECK(faultmap_tag(start, pages / 2 * PAGE, "low", NULL) == 0);

    if (has("fork")) {
        pid_t children[3];
        for (int i = 0; i < 3; i++) {
            if ((children[i] = fork()) == 0) {
                say("worker", getpid());
                use(start, 0, touched);
                _exit(0);
            }
        }
        CHECK(munmap(start, size) == 0);
        for (int i = 0; i < 3; i++) reap(children[i]);
        return 0;
    }
    use(start, 0, touched / 2);
    if (has("pause")) await_test("paused");
    if (has("discard")) CHECK(madvise(start, size, MADV_DONTNEED) == 0);
    if (has("own")) register_own(start, syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
    if (has("move")) {
        char *room = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK((start = mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, room)) == room);
    }
    use(start, touched / 2, touched);
    if (has("pause")) await_test("paused");
    for (size_t i = 0; i < written && !has("syscalls"); i++) CHECK(*scattered(start, i) == 1);
    if (has("reserve")) {
        char text[8192] = "";
        CHECK(read(open("/proc/self/status", O_RDONLY), text, sizeof text - 1) > 0);
        say("page_tables_kb", atoi(strstr(text, "VmPTE:") + 6));
    }
    if (has("wait")) await_test("waiting");
    if (has("kill")) raise(SIGKILL);
    if (!has("keep")) CHECK(munmap(start, size) == 0);
    return 0;
}
