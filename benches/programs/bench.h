/* What the benchmark programs share: failing loudly, and timing their own work. */
#ifndef BENCH_H
#define BENCH_H

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static inline void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static inline long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The runner reads this line, to tell the cost while running from that of starting and ending. */
static inline void print_work_since(long long start_ns) {
    printf("work_ns=%lld\n", now_ns() - start_ns);
}

#endif
