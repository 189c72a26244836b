/* terminal COMMAND...: runs the command on a terminal, and types Ctrl-C at its first output. */
#include "hazard.h"

#include <pty.h>

int main(int argc, char **argv) {
    int terminal, status;
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    CHECK(argc > 1 && child >= 0);
    if (child == 0) CHECK(execvp(argv[1], argv + 1) == 0);
    char byte;
    while (read(terminal, &byte, 1) == 1 && byte != '\n') {}
    CHECK(write(terminal, "\3", 1) == 1);
    CHECK(waitpid(child, &status, 0) == child);
    say("status", status);
}
