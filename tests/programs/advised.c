/* advised FILE STEP...: maps the file privately, and takes each step in turn. The first step may be
 * "reserve", which maps a tebibyte. */
#include "filter.h"

/* Says the kernel's advice at an address: 1 for random, 2 for sequential, and 4 for huge pages. */
static void say_flags(const char *address) {
    FILE *smaps = fopen("/proc/self/smaps", "r");
    CHECK(smaps);
    char line[8192];
    for (uintptr_t start, end, inside = 0; fgets(line, sizeof line, smaps);)
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        else if (inside && !strncmp(line, "VmFlags:", 8))
            say("flags", !!strstr(line, " rr") + 2 * !!strstr(line, " sr") + 4 * !!strstr(line, " hg"));
    CHECK(fclose(smaps) == 0);
}

int main(int argc, char **argv) {
    struct stat status;
    int fd = open(argv[1], O_RDONLY), reserve = argc > 2 && !strcmp(argv[2], "reserve");
    CHECK(fd >= 0 && fstat(fd, &status) == 0);
    size_t size = status.st_size, pages = size / PAGE;
    errno = EDOM;
    char *start = mmap(NULL, reserve ? 1ul << 40 : size, PROT_READ, MAP_PRIVATE, fd, 0);
    CHECK(start != MAP_FAILED && errno == EDOM);
    uint64_t before = major_faults(RUSAGE_SELF);
    for (int i = 2 + reserve; i < argc; i++) {
        const char *step = argv[i];
        errno = EDOM;
        if (!strcmp(step, "flags"))
            say_flags(start), say_flags(start + size - 1);
        else if (!strcmp(step, "read"))
            touch(start, 0, pages);
        else if (!strcmp(step, "hop")) /* 200 pages in 100 places, the same in every run. */
            for (size_t n = 0; n < 100; n++) touch(start, n * 37 % 100 * (pages / 100), 2);
        else if (!strcmp(step, "sequential"))
            CHECK(madvise(start, size, MADV_SEQUENTIAL) == 0 && errno == EDOM);
        else if (!strcmp(step, "random"))
            CHECK(posix_madvise(start, size, POSIX_MADV_RANDOM) == 0 && errno == EDOM);
        else if (!strcmp(step, "unaligned"))
            CHECK(madvise(start + 1, PAGE, MADV_SEQUENTIAL) == -1 && errno == EINVAL);
        else if (!strcmp(step, "hole")) { /* The call fails, but advises both sides. */
            CHECK(munmap(start + PAGE, PAGE) == 0);
            CHECK(madvise(start, size, MADV_SEQUENTIAL) == -1 && errno == ENOMEM);
        } else if (!strcmp(step, "discard")) {
            CHECK(mprotect(start, PAGE, PROT_READ | PROT_WRITE) == 0);
            char old = (*(volatile char *)start)++;
            CHECK(madvise(start, PAGE, MADV_DONTNEED) == 0 && *(volatile char *)start == old);
        } else if (!strcmp(step, "move")) {
            void *to = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            CHECK((start = mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to)) == to);
        } else if (!strcmp(step, "cover"))
            CHECK(mmap(start, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
        else if (!strcmp(step, "fork")) {
            pid_t child = fork();
            if (child) return reap(child), 0;
        } else {
            CHECK(!strcmp(step, "sandbox"));
            const int allowed[] = {SYS_mmap, SYS_getrusage, SYS_write, SYS_exit_group};
            struct sock_fprog filter = filter_of(allowed, 4, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
            CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
            CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
            CHECK(mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
        }
    }
    say("misses", major_faults(RUSAGE_SELF) - before);
    return 0;
}
