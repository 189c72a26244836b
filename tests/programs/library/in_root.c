/* in_root ROOT COMMAND...: runs the command with ROOT as its root. That gains /proc and the working
 * directory, which keeps its path. Both need a folder there to be mounted on. */
#include "exec.h"

#include <limits.h>
#include <sched.h>
#include <sys/mount.h>

static void write_file(const char *path, const char *text) {
    int fd = open(path, O_WRONLY);
    CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0 && close(fd) == 0);
}

/* The right to mount lasts until the next exec, since the user is not root there either. */
static void enter_user_namespace(void) {
    char users[64], groups[64];
    snprintf(users, sizeof users, "%u %u 1", getuid(), getuid());
    snprintf(groups, sizeof groups, "%u %u 1", getgid(), getgid());
    CHECK(unshare(CLONE_NEWUSER) == 0);
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", users);
    write_file("/proc/self/gid_map", groups);
}

int main(int argc, char **argv) {
    char folder[PATH_MAX];
    CHECK(argc > 2 && getcwd(folder, sizeof folder));
    if (getuid() != 0) enter_user_namespace();
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(chdir(argv[1]) == 0);
    CHECK(mount(folder, folder + 1, NULL, MS_BIND | MS_REC, NULL) == 0);
    CHECK(mount("/proc", "proc", NULL, MS_BIND | MS_REC, NULL) == 0);
    CHECK(chroot(".") == 0 && chdir(folder) == 0);
    become(argv + 2);
}
