/* touch_then_exec FILE COMMAND...: reads every page of the file, and becomes the command. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc > 2);
    struct mapping map = map_random(argv[1]);
    touch(map.start, 0, map.pages);
    CHECK(execvp(argv[2], argv + 2) == 0);
}
