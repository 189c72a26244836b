/* spawn HOW: starts children by fork, vfork, posix_spawn or a raw clone, some of which fail to exec. */
#include "hazard.h"

#include <spawn.h>

static pid_t start(const char *how, char **command) {
    pid_t child;
    if (!strcmp(how, "posix_spawn"))
        return posix_spawn(&child, command[0], NULL, NULL, command, environ) ? -1 : child;
    if (!strcmp(how, "vfork")) {
        child = vfork();
    } else {
        child = strcmp(how, "fork") ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        if (child == 0) use_hooks(-1);
    }
    if (child == 0) {
        execv(command[0], command);
        _exit(127);
    }
    return child;
}

int main(int argc, char **argv) {
    if (argc == 1) return say_state(), 5;
    char *commands[][2] = {{"/missing", NULL}, {argv[0], NULL}};
    for (int i = 0; i < 2; i++) {
        int status = 0;
        pid_t child = start(argv[1], commands[i]);
        CHECK(child < 0 || waitpid(child, &status, 0) == child);
        say("status", status);
    }
    miss();
    say_children();
}
