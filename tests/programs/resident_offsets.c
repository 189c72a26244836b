/* resident_offsets FILE: says where each page starts that is in memory. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    struct mapping map = map_at(NULL, argv[1], MAP_SHARED);
    unsigned char *pages = malloc(map.pages);
    CHECK(pages && mincore(map.start, map.size, pages) == 0);
    for (size_t page = 0; page < map.pages; page++)
        if (pages[page] & 1) say("offset", page * PAGE);
    free(pages);
    return 0;
}
