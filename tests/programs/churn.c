/* churn FILE TIMES: maps, reads and unmaps one page after another of the same file. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    for (int i = 0; i < atoi(argv[2]); i++) {
        struct mapping map = map_random(argv[1]);
        touch(map.start, i % map.pages, 1);
        unmap(map);
    }
    return 0;
}
