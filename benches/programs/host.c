/* Workloads for a recorder of the whole host. Each says "ready", waits for a line, and then works.
 *
 *   host idle FILE PROCESSES MAPPINGS     each process maps so many pieces of the file, and sleeps
 *   host storm FILE PROCESSES RATE COUNT  they miss COUNT times in all, at RATE a second
 *   host build FILE PROCESSES             each runs this program anew, four at a time, and misses once
 */
#define _GNU_SOURCE
#include "bench.h"
#include <string.h>
#include <sys/wait.h>

static size_t page;
static int file;

static void wait_for_line(void) {
    char byte;
    require(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) >= 0, "wait");
}

static volatile char *map_pages(long first, long count) {
    char *map = mmap(NULL, count * page, PROT_READ, MAP_SHARED, file, first * page);
    require(map != MAP_FAILED && madvise(map, count * page, MADV_RANDOM) == 0, "mmap");
    return map;
}

static void reap(int count) {
    for (int status; count > 0; count--) require(wait(&status) > 0 && status == 0, "a child");
}

static void idle(int processes, int mappings) {
    int lifeline[2];
    char byte;
    require(pipe(lifeline) == 0, "pipe");
    /* Every other page, or the kernel would merge them. */
    for (int i = 0; i < mappings; i++) map_pages(2 * i, 1);
    for (int i = 0; i < processes; i++)
        if (fork() == 0) _exit(close(lifeline[1]) || read(lifeline[0], &byte, 1));
    wait_for_line();
    close(lifeline[1]);
    reap(processes);
}

static void storm(int processes, long rate, long count) {
    long each = count / processes;
    long long step = 1000000000LL * processes / rate;
    wait_for_line();
    long long start = now_ns();
    for (int i = 0; i < processes; i++) {
        if (fork() != 0) continue;
        volatile char *map = map_pages(i * each, each);
        for (long n = 0; n < each; n++) {
            (void)map[n * page];
            long long ahead = start + n * step - now_ns();
            if (ahead > 20000000) usleep(ahead / 1000);
        }
        _exit(0);
    }
    reap(processes);
    print_work_since(start);
}

static void build(char **argv, int processes) {
    wait_for_line();
    long long start = now_ns();
    for (int i = 0; i < processes; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        if (i >= 4) reap(1);
        if (fork() == 0) _exit(execl(argv[0], argv[0], "job", argv[2], number, NULL));
    }
    reap(4);
    print_work_since(start);
}

int main(int argc, char **argv) {
    require(argc >= 4 && (file = open(argv[2], O_RDONLY)) >= 0, "usage: see host.c");
    page = (size_t)getpagesize();
    int first = atoi(argv[3]);
    if (strcmp(argv[1], "idle") == 0 && argc == 5) {
        idle(first, atoi(argv[4]));
    } else if (strcmp(argv[1], "storm") == 0 && argc == 6) {
        storm(first, atol(argv[4]), atol(argv[5]));
    } else if (strcmp(argv[1], "build") == 0) {
        build(argv, first);
    } else {
        require(strcmp(argv[1], "job") == 0, "usage: see host.c");
        (void)*map_pages(first, 1);
    }
    return 0;
}
