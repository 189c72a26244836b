/* scatter FILE COUNT: reads COUNT random bytes of a file, without readahead. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    struct mapping map = map_random(argv[1]);
    for (int left = atoi(argv[2]); left > 0; left--)
        (void)*(volatile char *)(map.start + (size_t)random() % map.size);
    return 0;
}
