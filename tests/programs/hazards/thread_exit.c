/* thread_exit: ends by ending each of its threads, with output still in its buffer. */
#include "hazard.h"

static void farewell(void) {
    say_descriptors();
}

static void *work(void *main_thread) {
    CHECK(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
    miss();
    puts("buffered");
    return NULL;
}

int main(void) {
    static pthread_t self, other;
    self = pthread_self();
    CHECK(atexit(farewell) == 0 && pthread_create(&other, NULL, work, &self) == 0);
    pthread_exit(NULL);
}
