/* failing_calls: prints the result and errno of each hooked call, failing and succeeding. */
#include "hazard.h"

#define TRY(call)                                       \
    do {                                                \
        errno = 1234;                                   \
        long result = (long)(call);                     \
        int error = errno;                              \
        printf("%s: %ld %d\n", #call, result > 4096 ? 1 : result, error); \
    } while (0)

int main(void) {
    miss();
    int fd = open("data", O_RDONLY), folder = open(".", O_RDONLY);
    size_t large = 1 << 20;
    char *map;
    TRY(map = mmap(NULL, large, PROT_READ, MAP_SHARED, fd, 0));
    TRY(mmap(NULL, 0, PROT_READ, MAP_SHARED, fd, 0));
    TRY(mmap(NULL, SIZE_MAX, PROT_READ, MAP_SHARED, fd, 0));
    TRY(mmap(NULL, large, PROT_READ, MAP_SHARED, fd, 1));
    TRY(mmap(NULL, large, PROT_READ, MAP_SHARED, fd, -PAGE));
    TRY(mmap(NULL, large, PROT_WRITE, MAP_SHARED, fd, 0));
    TRY(mmap(NULL, large, PROT_READ, MAP_SHARED, -1, 0));
    TRY(mmap(NULL, large, PROT_READ, MAP_SHARED, 999, 0));
    TRY(mmap64(NULL, large, PROT_READ, MAP_SHARED, folder, 0));
    TRY(mremap(map + 1, PAGE, PAGE, 0));
    TRY(mremap(map, PAGE, 2 * PAGE, 0));
    TRY(mremap(map, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map));
    TRY(mremap(map, large, PAGE, 0));
    TRY(madvise(map, PAGE, -1));
    TRY(madvise(map, PAGE, MADV_RANDOM));
    TRY(posix_madvise(map + 1, PAGE, POSIX_MADV_RANDOM));
    TRY(posix_madvise(map + 1, PAGE, POSIX_MADV_DONTNEED));
    TRY(mlock(map, PAGE));
    TRY(munlock(map, PAGE));
    TRY(mlockall(0));
    TRY(munmap(map + 1, PAGE));
    TRY(munmap(map, SIZE_MAX));
    TRY(munmap(map, PAGE));
    TRY(mlock(map, PAGE));
    TRY(munlock(map, PAGE));
    TRY(prctl(-1));
    TRY(prctl(PR_GET_DUMPABLE));
    TRY(syscall(-1));
    TRY(syscall(SYS_close, -1));
    TRY(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, fd, 1L));
    TRY(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, fd, PAGE));
}
