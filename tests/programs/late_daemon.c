/* late_daemon FILE: forks twice, and reads the file once both its ancestors have gone. */
#include "common.h"

int main(int argc, char **argv) {
    int ancestors[2];
    char byte;
    CHECK(argc == 2 && pipe(ancestors) == 0);
    if (fork() != 0) return 0;
    CHECK(setsid() > 0);
    if (fork() != 0) _exit(0);
    CHECK(close(ancestors[1]) == 0 && read(ancestors[0], &byte, 1) == 0);
    struct mapping map = map_random(argv[1]);
    touch(map.start, 0, map.pages);
    return 0;
}
