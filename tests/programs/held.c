/* held PAGES: reads pages under the tag "held", each of which another thread serves only after a
 * while. It says how long the faults took at least, by that thread's clock, and at most, by its own. */
#include "common.h"
#include <faultmap.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static size_t pages;
static int faults;

static void *serve(void *unused) {
    uint64_t held = 0;
    for (size_t i = 0; i < pages; i++) {
        struct uffd_msg fault;
        CHECK(read(faults, &fault, sizeof fault) == sizeof fault);
        uint64_t began = now_ns(CLOCK_MONOTONIC);
        usleep(2000);
        held += now_ns(CLOCK_MONOTONIC) - began;
        struct uffdio_zeropage zeros = {.range = {fault.arg.pagefault.address, PAGE}};
        CHECK(ioctl(faults, UFFDIO_ZEROPAGE, &zeros) == 0);
    }
    say("least_us", held / 1000);
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    pages = atoi(argv[1]);
    char *start = mmap(NULL, pages * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && faultmap_tag(start, pages * PAGE, "held", NULL) == 0);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(uintptr_t)start, pages * PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
    CHECK((faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY)) >= 0);
    CHECK(ioctl(faults, UFFDIO_API, &api) == 0 && ioctl(faults, UFFDIO_REGISTER, &range) == 0);

    pthread_t server;
    CHECK(pthread_create(&server, NULL, serve, NULL) == 0);
    uint64_t began = now_ns(CLOCK_MONOTONIC);
    touch(start, 0, pages);
    say("most_us", (now_ns(CLOCK_MONOTONIC) - began) / 1000);
    CHECK(pthread_join(server, NULL) == 0);
    return 0;
}
