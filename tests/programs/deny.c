/* deny CALL HOW COMMAND...: runs the command under a seccomp filter against one system call.
 * HOW is "eperm", as in Docker, or "kill", as in systemd. */
#include "exec.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int main(int argc, char **argv) {
    CHECK(argc > 3);
    unsigned call = !strcmp(argv[1], "perf_event_open") ? SYS_perf_event_open
                    : !strcmp(argv[1], "mincore")       ? SYS_mincore
                    : !strcmp(argv[1], "cachestat")     ? 451
                    : !strcmp(argv[1], "eventfd2")      ? SYS_eventfd2
                    : !strcmp(argv[1], "close_range")   ? SYS_close_range
                    : !strcmp(argv[1], "unshare")       ? SYS_unshare
                    : !strcmp(argv[1], "execve")        ? SYS_execve
                    : !strcmp(argv[1], "execveat")      ? SYS_execveat
                    : !strcmp(argv[1], "memfd_create")  ? SYS_memfd_create
                                                        : 0;
    CHECK(call != 0);
    unsigned answer = strcmp(argv[2], "kill") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS;
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    if (call == SYS_execve) become(argv + 3);
    CHECK(execvp(argv[3], argv + 3) == 0);
}
