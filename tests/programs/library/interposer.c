/* A library that passes on each function that faultmap hooks, and says NAME=1 for each call.
 * All their arguments are integers or pointers, so one signature serves for all. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef long function(long, long, long, long, long, long, long);

#define HOOK(name)                                                               \
    long hook_##name(long, long, long, long, long, long, long) __asm__(#name);   \
    long hook_##name(long a, long b, long c, long d, long e, long f, long g) {   \
        dprintf(1, #name "=1\n");                                                \
        return ((function *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g);       \
    }

HOOK(mmap)
HOOK(mmap64)
HOOK(munmap)
HOOK(mremap)
HOOK(madvise)
HOOK(posix_madvise)
HOOK(mlock)
HOOK(mlock2)
HOOK(munlock)
HOOK(mlockall)
HOOK(syscall)
HOOK(prctl)
HOOK(ioctl)
HOOK(fcntl)
HOOK(fcntl64)
HOOK(umount)
HOOK(umount2)
HOOK(_exit)
HOOK(_Exit)
