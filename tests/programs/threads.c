/* threads FILE...: eight threads each read their own eighth of every file, all at once. */
#include "common.h"

enum { THREADS = 8, MAX_FILES = 8 };

static struct mapping maps[MAX_FILES];
static int files;
static pthread_barrier_t start;

static void *read_share(void *index) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < files; i++) {
        size_t share = maps[i].pages / THREADS;
        touch(maps[i].start, (uintptr_t)index * share, share);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    CHECK(argc <= MAX_FILES && pthread_barrier_init(&start, NULL, THREADS) == 0);
    for (files = 0; files < argc - 1; files++) maps[files] = map_random(argv[files + 1]);
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, read_share, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    say("pid", getpid());
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
