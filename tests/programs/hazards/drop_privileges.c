/* drop_privileges: becomes another user if it is root, and then runs itself again. */
#include "hazard.h"

int main(int argc, char **argv) {
    if (argc > 1) return miss(), say_state(), 0;
    if (geteuid() == 0) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    use_hooks(-1);
    CHECK(execl(argv[0], argv[0], "again", NULL) == 0);
}
