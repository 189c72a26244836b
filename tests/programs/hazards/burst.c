/* burst [lock]: prints by how many mebibytes a burst of calls grew its address space. */
#include "hazard.h"

static uint64_t size(void) {
    char text[64] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return strtoull(text, NULL, 10) * PAGE;
}

int main(int argc, char **argv) {
    (void)argv;
    miss();
    if (argc > 1) say("errno", mlockall(MCL_CURRENT | MCL_FUTURE) ? errno : 0);
    uint64_t before = size();
    for (int i = 0; i < 200000; i++) CHECK(munmap((void *)PAGE, PAGE) == 0);
    say("grown", (size() - before) >> 20);
}
