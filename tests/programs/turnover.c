/* A server whose threads come and go without pause, and that has a child already.
 *
 * It says "ready", and again "done" after each line of input. For the first line, 200 standing
 * threads, short-lived threads, the old child and a new child miss on their shares of FILE. */
#include "common.h"
#include <semaphore.h>
#include <stdatomic.h>

enum { STANDING = 200, CHAINS = 4, EACH = 2, BRIEF = 600, CHILD = 50 };

static struct mapping file;
static sem_t go, finished;
static atomic_int is_working, next_brief;

static void start(void *(*work)(void *), size_t number) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
    CHECK(pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0);
    CHECK(pthread_create(&thread, &attributes, work, (void *)number) == 0);
}

static void *standing(void *number) {
    CHECK(sem_wait(&go) == 0);
    touch(file.start, (size_t)number * EACH, EACH);
    CHECK(sem_post(&finished) == 0);
    return NULL;
}

/* Each starts its successor, so a chain that the recorder misses once stays missed. Before the work,
 * each lives long enough for a recorder on a busy machine to reach it in one of its passes. */
static void *brief(void *unused) {
    usleep(is_working ? 2000 : 15000);
    int page = is_working ? next_brief++ : BRIEF;
    if (page < BRIEF) {
        touch(file.start, STANDING * EACH + page, 1);
        CHECK(sem_post(&finished) == 0);
    }
    start(brief, 0);
    return unused;
}

static pid_t child(int wait_on, size_t first) {
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid) return pid;
    char byte;
    CHECK(read(wait_on, &byte, 1) == 1);
    touch(file.start, first, CHILD);
    _exit(0);
}

int main(int count, char **arguments) {
    int gate[2];
    CHECK(count == 2 && pipe(gate) == 0);
    CHECK(sem_init(&go, 0, 0) == 0 && sem_init(&finished, 0, 0) == 0);
    file = map_random(arguments[1]);
    pid_t old_child = child(gate[0], STANDING * EACH + BRIEF);
    for (size_t number = 0; number < STANDING; number++) start(standing, number);
    for (int chain = 0; chain < CHAINS; chain++) start(brief, 0);
    await_test("ready");

    is_working = 1;
    for (int number = 0; number < STANDING; number++) CHECK(sem_post(&go) == 0);
    pid_t new_child = child(gate[0], STANDING * EACH + BRIEF + CHILD);
    CHECK(write(gate[1], "go", 2) == 2);
    for (int number = 0; number < STANDING + BRIEF; number++) CHECK(sem_wait(&finished) == 0);
    reap(old_child);
    reap(new_child);
    say("old_child", old_child);
    say("new_child", new_child);
    await_test("done");
    return 0;
}
