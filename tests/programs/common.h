/* What the test programs share. They report to the test in lines of KEY=NUMBER. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())

/* Exits with 99, which faultmap never does, unless the condition holds. */
#define CHECK(condition)                                                                \
    do {                                                                                \
        if (!(condition)) {                                                             \
            fprintf(stderr, "%s:%d: %s: %m\n", __FILE__, __LINE__, #condition);         \
            _exit(99);                                                                  \
        }                                                                               \
    } while (0)

struct mapping {
    char *start;
    size_t size;
    size_t pages;
};

/* One unbuffered write, so that lines survive _exit and do not mix across processes. */
static inline void say(const char *key, uint64_t value) {
    char line[128];
    int length = snprintf(line, sizeof line, "%s=%llu\n", key, (unsigned long long)value);
    CHECK(write(STDOUT_FILENO, line, length) == length);
}

/* Says KEY=pid, and waits until the test resumes the program or closes its input. */
static inline void await_test(const char *key) {
    char byte;
    say(key, getpid());
    while (read(STDIN_FILENO, &byte, 1) < 0) CHECK(errno == EINTR);
}

static inline uint64_t now_ns(clockid_t clock) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/* The kernel's count of major faults for RUSAGE_SELF, RUSAGE_THREAD or RUSAGE_CHILDREN. */
static inline uint64_t major_faults(int who) {
    struct rusage usage;
    CHECK(getrusage(who, &usage) == 0);
    return usage.ru_majflt;
}

/* Maps a whole file for reading, at `address` if that is not NULL. */
static inline struct mapping map_at(void *address, const char *path, int flags) {
    struct stat status;
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0 && fstat(fd, &status) == 0);
    char *start = (char *)mmap(address, status.st_size, PROT_READ, flags, fd, 0);
    CHECK(start != MAP_FAILED && (!address || start == address) && close(fd) == 0);
    return (struct mapping){start, (size_t)status.st_size, (status.st_size + PAGE - 1) / PAGE};
}

/* Turns readahead off, so that each cold page is exactly one miss. */
static inline struct mapping no_readahead(struct mapping map) {
    CHECK(madvise(map.start, map.size, MADV_RANDOM) == 0);
    return map;
}

static inline struct mapping map_random(const char *path) {
    return no_readahead(map_at(NULL, path, MAP_SHARED));
}

static inline void unmap(struct mapping map) {
    CHECK(munmap(map.start, map.size) == 0);
}

/* Reads a byte of each of `count` pages, from page `first` on. */
static inline void touch(const char *start, size_t first, size_t count) {
    for (size_t page = first; page < first + count; page++)
        (void)*(const volatile char *)(start + page * PAGE);
}

/* Waits for a child, which must succeed. */
static inline void reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
