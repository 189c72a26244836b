/* Starting a command where the real `env` is missing, or could not start it. */
#pragma once
#include "common.h"

#include <sys/syscall.h>

/* Becomes `[env NAME=VALUE...] PATH ARGUMENT...`, without the system call execve. */
static inline void become(char **words) {
    if (!strcmp(*words, "env"))
        for (words++; strchr(*words, '='); words++) CHECK(putenv(*words) == 0);
    CHECK(syscall(SYS_execveat, AT_FDCWD, *words, words, environ, 0) == 0);
}
