/* allocate: allocates and frees large blocks on threads and in a child. */
#include "hazard.h"

#ifdef OWN_OPTIONS
const char *__asan_default_options(void) {
    return "detect_leaks=0";
}
#endif

static void *work(void *unused) {
    for (size_t size = 1; size < 64 << 20; size *= 2) {
        char *volatile block = malloc(size);
        CHECK(block);
        block[size - 1] = 1;
        free(block);
    }
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    if (fork() == 0) _exit(work(NULL) != NULL);
    say_children();
    miss();
}
