/* sandbox prctl|seccomp: allows itself only the calls that it makes, and carries on. */
#include "filter.h"

static const int allowed[] = {
    SYS_mmap,  SYS_munmap, SYS_madvise,    SYS_write,           SYS_clone,
    SYS_wait4, SYS_exit,   SYS_exit_group, SYS_set_robust_list,
#ifdef SYS_vfork
    SYS_vfork,
#endif
};

int main(int argc, char **argv) {
    CHECK(argc == 2);
    miss();
    int fd = open("data", O_RDONLY), count = sizeof allowed / sizeof *allowed;
    struct sock_fprog filter = filter_of(allowed, count, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    /* Root needs no announcement. */
    if (geteuid() != 0) CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (!strcmp(argv[1], "prctl"))
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    else
        CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
    pid_t child = vfork();
    if (child == 0) _exit(0);
    reap(child);
    if ((child = fork()) == 0) use_hooks(fd), exit(0);
    reap(child);
    for (int i = 0; i < 5000; i++) use_hooks(fd);
    say("survived", 1);
    return 4;
}
