/* What the hazard programs share. Each prints only what is the same in every run. */
#pragma once
#include "common.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Misses once on each page of the file "data", which shows that the process was recorded. */
static inline void miss(void) {
    struct mapping map = map_random("data");
    touch(map.start, 0, map.pages);
    unmap(map);
}

/* Calls the hooks that report to the recorder, on a mapping of `fd`, or an anonymous one for -1. */
static inline void use_hooks(int fd) {
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE;
    void *start = mmap(NULL, 1 << 20, PROT_READ, flags, fd, 0);
    CHECK(start != MAP_FAILED && munmap(start, 1 << 20) == 0);
}

static inline void say_descriptors(void) {
    for (int fd = 0; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0) say("descriptor", fd);
}

static inline void say_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    int count = 0;
    while (readdir(tasks)) count++;
    CHECK(closedir(tasks) == 0);
    say("threads", count - 2);
}

static inline void say_signals(void) {
    sigset_t blocked, pending;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigpending(&pending) == 0);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0) continue;
        if (action.sa_handler != SIG_DFL) say("handled", number);
        if (sigismember(&blocked, number)) say("blocked", number);
        if (sigismember(&pending, number)) say("pending", number);
    }
}

/* Waits until no child is left. */
static inline void say_children(void) {
    int count = 0;
    while (wait(NULL) > 0) count++;
    CHECK(errno == ECHILD);
    say("children", count);
}

static inline void say_state(void) {
    say_descriptors();
    say_threads();
    say_signals();
    say_children();
}
