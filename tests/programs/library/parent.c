/* parent PATH ARGUMENT...: runs the command in a child, and waits for it. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc > 1);
    pid_t child = fork();
    if (child == 0) CHECK(execv(argv[1], argv + 1) == 0);
    reap(child);
}
