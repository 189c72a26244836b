/* locks: holds a POSIX lock on a file that it maps, until the test resumes it. */
#include "hazard.h"

int main(void) {
    int fd = open("data", O_RDWR);
    struct flock lock = {.l_type = F_WRLCK};
    CHECK(fd >= 0 && fcntl(fd, F_SETLK, &lock) == 0);
    char *start = mmap(NULL, 1 << 20, PROT_READ, MAP_SHARED, fd, 0);
    CHECK(start != MAP_FAILED);
    touch(start, 0, 1);
    await_test("mapped");
    CHECK(munmap(start, 1 << 20) == 0);
    await_test("unmapped");
    if (fork() == 0) {
        CHECK(fcntl(fd, F_GETLK, &lock) == 0);
        say("is_locked", lock.l_type == F_WRLCK);
        _exit(0);
    }
    say_children();
}
