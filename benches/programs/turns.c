/* turns misses|warm|malloc|mmap|exec|thread FILE: for each byte of input, works for a few milliseconds and says how long. */
#include "bench.h"
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#define STRIDE 2654435761ULL

static void run_true(void) {
    pid_t child = fork();
    if (child == 0) {
        execl("/bin/true", "true", NULL);
        _exit(127);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "/bin/true");
}

static void *do_nothing(void *unused) {
    return unused;
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: turns misses|warm|malloc|mmap|exec|thread FILE");
    int file = open(argv[2], O_RDONLY);
    require(file >= 0, argv[2]);
    size_t size = (size_t)lseek(file, 0, SEEK_END), page = (size_t)getpagesize();
    volatile char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    require(map != MAP_FAILED && madvise((void *)map, size, MADV_RANDOM) == 0, "mmap");
    void *volatile blocks[1024] = {0};
    unsigned long long step = 0;
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1; fflush(stdout)) {
        long long start = now_ns();
        if (strcmp(argv[1], "misses") == 0) {
            for (int i = 0; i < 100; i++) (void)map[step++ * STRIDE % (size / page) * page];
        } else if (strcmp(argv[1], "warm") == 0) {
            for (int i = 0; i < 200000; i++) (void)map[step++ * STRIDE % size];
        } else if (strcmp(argv[1], "malloc") == 0) {
            for (int i = 0; i < 100000; i++, step++) {
                free(blocks[step % 1024]);
                blocks[step % 1024] = malloc(16 + step * 7919 % 2000);
            }
        } else if (strcmp(argv[1], "exec") == 0) {
            /* As a shell runs a command. The first warms the caches that the other copies have taken. */
            for (int i = 0; i < 2; i++) {
                start = now_ns();
                run_true();
            }
        } else if (strcmp(argv[1], "thread") == 0) {
            for (int i = 0; i < 100; i++) {
                pthread_t thread;
                require(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "pthread_create");
                require(pthread_join(thread, NULL) == 0, "pthread_join");
            }
        } else {
            for (int i = 0; i < 200; i++) {
                volatile char *brief = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
                require(brief != MAP_FAILED, "mmap");
                (void)brief[0];
                require(munmap((void *)brief, size) == 0, "munmap");
            }
        }
        print_work_since(start);
    }
    return 0;
}
