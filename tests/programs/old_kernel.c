/* old_kernel VERSION COMMAND...: runs the command under a seccomp filter that refuses what Linux
 * VERSION, such as 5.4, did not have yet. The versions are those of the man pages. */
#include "common.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define LINUX(major, minor) ((major) * 100 + (minor))
#define LOAD(offset) (struct sock_filter) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define UNLESS(value, skip) (struct sock_filter) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip)
#define ANSWER(answer) (struct sock_filter) BPF_STMT(BPF_RET | BPF_K, answer)

/* A whole call, or one value of an argument other than the first. */
static const struct {
    int since;
    unsigned error, call, argument, value;
} NEWS[] = {
    {LINUX(3, 15), ENOSYS, SYS_renameat2, 0, 0},
    {LINUX(4, 3), ENOSYS, SYS_userfaultfd, 0, 0},
    {LINUX(4, 11), ENOSYS, SYS_statx, 0, 0},
    {LINUX(4, 14), EINVAL, SYS_madvise, 2, MADV_WIPEONFORK},
    {LINUX(5, 3), ENOSYS, SYS_pidfd_open, 0, 0},
    {LINUX(5, 3), ENOSYS, SYS_clone3, 0, 0},
    {LINUX(5, 9), ENOSYS, SYS_close_range, 0, 0},
    {LINUX(5, 11), EINVAL, SYS_userfaultfd, 0, 0}, /* UFFD_USER_MODE_ONLY */
    {LINUX(5, 14), EINVAL, SYS_madvise, 2, MADV_POPULATE_READ},
    {LINUX(6, 5), ENOSYS, 451, 0, 0},                            /* cachestat */
    {LINUX(6, 7), EINVAL, SYS_ioctl, 1, UFFDIO_API},             /* UFFD_FEATURE_WP_ASYNC */
    {LINUX(6, 7), ENOTTY, SYS_ioctl, 1, _IOWR('f', 16, char[96])}, /* PAGEMAP_SCAN */
};
#define COUNT (sizeof NEWS / sizeof *NEWS)

static int install_filter(int version) {
    struct sock_filter steps[5 * COUNT + 4], *next = steps;
    for (size_t i = 0; i < COUNT; i++) {
        if (version >= NEWS[i].since) continue;
        *next++ = LOAD(offsetof(struct seccomp_data, nr));
        *next++ = UNLESS(NEWS[i].call, NEWS[i].argument ? 3 : 1);
        if (NEWS[i].argument) {
            *next++ = LOAD(offsetof(struct seccomp_data, args) + 8 * NEWS[i].argument);
            *next++ = UNLESS(NEWS[i].value, 1);
        }
        *next++ = ANSWER(SECCOMP_RET_ERRNO | NEWS[i].error);
    }
    *next++ = LOAD(offsetof(struct seccomp_data, nr));
    *next++ = UNLESS(SYS_perf_event_open, 1);
    *next++ = ANSWER(SECCOMP_RET_USER_NOTIF);
    *next++ = ANSWER(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {next - steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

/* A filter cannot follow a pointer, so this process reads the attribute. */
static void judge_perf_event(int listener, int version) {
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
    struct perf_event_attr attr = {0};
    struct iovec here = {&attr, sizeof attr}, there = {(void *)call.data.args[0], sizeof attr};
    (void)process_vm_readv(call.pid, &here, 1, &there, 1, 0);
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if ((version < LINUX(6, 0) && attr.read_format & PERF_FORMAT_LOST) ||
        (version < LINUX(5, 13) && attr.inherit_thread)) {
        answer.flags = 0, answer.error = -EINVAL;
        say("refused_events", 1);
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

int main(int argc, char **argv) {
    int major, minor, status;
    CHECK(argc > 2 && sscanf(argv[1], "%d.%d", &major, &minor) == 2);
    struct pollfd listener = {.fd = install_filter(LINUX(major, minor)), .events = POLLIN};
    CHECK(listener.fd >= 0);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) CHECK(execvp(argv[2], argv + 2) == 0);
    while (waitpid(child, &status, WNOHANG) == 0)
        if (poll(&listener, 1, 10) == 1) judge_perf_event(listener.fd, LINUX(major, minor));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
