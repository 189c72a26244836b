/* frugal: maps, forks and misses with as few kinds of system call as it can. */
#include "hazard.h"

int main(void) {
    if (vfork() == 0) _exit(1);
    if (fork() == 0) use_hooks(-1), exit(2);
    say_children();
    int fd = open("data", O_RDONLY);
    use_hooks(fd);
    touch(map_at(NULL, "data", MAP_SHARED).start, 0, 1);
}
