/* reused_addresses: a thread writes to a page, and another maps a new page over it and writes that.
 * ThreadSanitizer sees no order between them, so it reports a race unless it learns of the mappings. */
#include "hazard.h"

static void *written;

static void *use(void *address) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    volatile long *word = mmap(address, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(word != MAP_FAILED);
    *word = 1;
    __atomic_store_n(&written, (void *)word, __ATOMIC_RELAXED);
    return NULL;
}

int main(void) {
    pthread_t first;
    void *address;
    CHECK(pthread_create(&first, NULL, use, NULL) == 0);
    while (!(address = __atomic_load_n(&written, __ATOMIC_RELAXED))) usleep(1000);
    use(address);
    CHECK(pthread_join(first, NULL) == 0);
    miss();
}
