/* early_thread: a library whose constructor starts a thread. It misses as the program exits. */
#include "hazard.h"

static pthread_t thread;
static _Atomic int is_exiting;

static void *work(void *unused) {
    for (; !is_exiting; usleep(100)) use_hooks(-1);
    miss();
    return unused;
}

__attribute__((constructor)) static void begin(void) {
    /* The launchers are not the program. */
    if (strcmp(program_invocation_short_name, "true")) return;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
}

__attribute__((destructor)) static void end(void) {
    is_exiting = 1;
    if (thread) say("joined", pthread_join(thread, NULL) == 0);
}
