/* crowd COUNT: maps the files named 0 to COUNT - 1, and starts a thread for each. After "ready" each
 * thread reads its file, and the program says "done". */
#include "common.h"

static pthread_barrier_t go;

static void *read_file(void *argument) {
    const struct mapping *map = argument;
    pthread_barrier_wait(&go);
    touch(map->start, 0, map->pages);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int count = atoi(argv[1]);
    struct mapping maps[count];
    pthread_t threads[count];
    CHECK(pthread_barrier_init(&go, NULL, count + 1) == 0);
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        maps[i] = map_random(name);
        CHECK(pthread_create(&threads[i], NULL, read_file, &maps[i]) == 0);
    }
    await_test("ready");
    pthread_barrier_wait(&go);
    for (int i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    await_test("done");
    return 0;
}
