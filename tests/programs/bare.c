/* A program without libc that writes to three far parts of its .bss and exits. */
#include <sys/syscall.h>

static volatile char cold[3 << 16];

void _start(void) {
    cold[0] = cold[1 << 16] = cold[2 << 16] = 1;
#if defined(__x86_64__)
    __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(0));
#elif defined(__aarch64__)
    __asm__ volatile("mov x0, 0; mov x8, %0; svc 0" : : "i"(SYS_exit));
#else
#error "say how a program exits here"
#endif
}
