/* full_stderr COMMAND...: becomes the command, with a full pipe as its standard error. */
#include "common.h"

int main(int argc, char **argv) {
    int ends[2];
    CHECK(argc > 1 && pipe2(ends, O_NONBLOCK) == 0);
    while (write(ends[1], "x", 1) == 1) continue;
    CHECK(fcntl(ends[1], F_SETFL, 0) == 0 && dup2(ends[1], STDERR_FILENO) == STDERR_FILENO);
    execvp(argv[1], argv + 1);
    return 127;
}
