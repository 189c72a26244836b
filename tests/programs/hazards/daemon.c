/* daemon: leaves a process that closes every descriptor and reuses the numbers. That process
 * works once the pipe "go" is opened, and then writes its state to the file "done". */
#include "hazard.h"

int main(void) {
    if (fork()) return 0;
    CHECK(setsid() > 0);
    if (fork()) _exit(0);
    for (int fd = 0; fd < 1024; fd++) close(fd);
    for (int fd = 0; fd < 16; fd++)
        CHECK(open("partial", O_WRONLY | O_CREAT | O_APPEND, 0644) == fd);
    alarm(120);
    CHECK(open("go", O_RDONLY) >= 0);
    miss();
    say_state();
    CHECK(rename("partial", "done") == 0);
}
