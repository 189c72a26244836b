/* every_call _exit|_Exit: calls each function that faultmap hooks once, and ends by that one.
 * With -DEARLY it is a library, which makes the same calls in its constructor. */
#include "hazard.h"

#include <sys/ioctl.h>
#include <sys/mount.h>

static void call_each(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    void *first = mmap(NULL, PAGE, PROT_READ, flags, -1, 0);
    void *second = mmap64(NULL, PAGE, PROT_READ, flags, -1, 0);
    CHECK(first != MAP_FAILED && second != MAP_FAILED);
    CHECK(mremap(first, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, second) == second);
    CHECK(madvise(second, PAGE, MADV_RANDOM) == 0);
    CHECK(posix_madvise(second, PAGE, POSIX_MADV_NORMAL) == 0);
    CHECK(mlock(second, PAGE) == 0 && mlock2(second, PAGE, MLOCK_ONFAULT) == 0);
    CHECK(munlock(second, PAGE) == 0 && munmap(second, PAGE) == 0);
    CHECK(mlockall(0) == -1 && errno == EINVAL);
    CHECK(syscall(SYS_getpid) == getpid());
    CHECK(prctl(PR_GET_DUMPABLE) == 1);
    CHECK(ioctl(-1, FIOCLEX) == -1 && errno == EBADF);
    CHECK(fcntl(-1, F_GETFD) == -1 && fcntl64(-1, F_GETFD) == -1 && errno == EBADF);
    CHECK(umount("") == -1 && umount2("", -1) == -1 && errno == EINVAL);
}

#ifdef EARLY
__attribute__((constructor)) static void early(void) {
    call_each();
}
#else
int main(int argc, char **argv) {
    CHECK(argc == 2);
    call_each();
    miss();
    if (!strcmp(argv[1], "_Exit")) _Exit(0);
    _exit(0);
}
#endif
