/* tagged FILE: tags the first 50 pages as "head", and reads every page. It gives no advice. */
#include "common.h"

#include <faultmap.h>

int main(int argc, char **argv) {
    CHECK(argc == 2);
    struct mapping map = map_at(NULL, argv[1], MAP_SHARED);
    CHECK(faultmap_tag(map.start, 50 * PAGE, "head", NULL) == 0);
    touch(map.start, 0, map.pages);
}
