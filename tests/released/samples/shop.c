/* What shop.csv and shop.trace record. Both files were cold, with 64 pages of 4,096 bytes each, and
 * labels.csv named the first 16 pages of items.db "names". In /var/tmp/shop, on a host named shop1:
 *
 *   faultmap run -o shop.csv --interval 100ms --labels labels.csv --stalls --touches \
 *       --trace shop.trace --stacks -- ./shop >shop.out
 */
#include "common.h"
#include <faultmap.h>

int main(void) {
    struct mapping orders = no_readahead(map_at(NULL, "orders.db", MAP_PRIVATE));
    struct mapping items = no_readahead(map_at(NULL, "items.db", MAP_PRIVATE));
    CHECK(faultmap_tag(orders.start, 32 * PAGE, "index, \"by date\"", NULL) == 0);
    touch(orders.start, 0, 20);
    touch(orders.start, 32, 7);

    /* The child's misses are in a later interval. */
    usleep(150000);
    pid_t child = fork();
    if (child == 0) {
        touch(items.start, 4, 17);
        _exit(0);
    }
    reap(child);

    say("parent", getpid());
    say("child", child);
    say("orders", (uintptr_t)orders.start);
    say("caller", (uintptr_t)__builtin_return_address(0));
    say("total", major_faults(RUSAGE_SELF) + major_faults(RUSAGE_CHILDREN));
    return 0;
}
