/* signal_handler: maps in a handler on a small stack, while the main line maps and allocates. */
#include "hazard.h"

#include <sys/time.h>

static volatile sig_atomic_t handled;
static int fd;

static void handler(int number) {
    (void)number;
    use_hooks(fd);
    handled++;
}

int main(void) {
    CHECK((fd = open("/proc/self/exe", O_RDONLY)) >= 0);
    size_t size = sysconf(_SC_MINSIGSTKSZ) + 8192;
    char *guard = mmap(NULL, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard + PAGE, size, PROT_READ | PROT_WRITE) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = size}, NULL) == 0);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    miss();
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    while (handled < 50) {
        void *volatile block = malloc(5000);
        use_hooks(-1);
        free(block);
    }
}
