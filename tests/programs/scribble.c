/* scribble SEED FILE: writes garbage over the memory that it shares with the recorder, between the
 * pages of FILE that it reads. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    srandom(atoi(argv[1]));
    struct mapping map = map_random(argv[2]);
    unsigned long start = 0, end = 0;
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "/memfd:faultmap")) CHECK(sscanf(line, "%lx-%lx", &start, &end) == 2);
    CHECK(fclose(maps) == 0 && start);

    for (size_t page = 0; page < map.pages; page++) {
        for (volatile uint64_t *word = (uint64_t *)start; word < (uint64_t *)end; word++) {
            uint64_t noise = (uint64_t)random() << 33 ^ random();
            /* The last looks like the start of a record, and a small number like a pid. */
            uint64_t choices[] = {noise, 0, UINT64_MAX, noise % 4, 2 | noise % 9 << 8};
            *word = choices[random() % 5];
        }
        touch(map.start, page, 1);
        no_readahead(map);
        usleep(5000);
    }
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
