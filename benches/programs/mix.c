/* mix WORKERS SECONDS [FILE PATTERN TOUCHES]...: each worker interleaves its touches of all the files,
 * and sleeps for SECONDS in all. It prints its id, and reads a line before it maps anything.
 *
 * scan: pages in order. random: any page. advised: the same with MADV_RANDOM. skewed: nine in ten
 * within a tenth of the file. hot: random, of a file read beforehand. churn: advised, and the
 * file is paged out after every 500 touches, as under memory pressure. */
#include "bench.h"
#include <string.h>
#include <sys/wait.h>

#define STEPS 2000

struct file {
    volatile char *map;
    size_t pages, touches, done;
    const char *pattern;
};

static size_t page;

static int is(const struct file *file, const char *pattern) {
    return !strcmp(file->pattern, pattern);
}

static void touch(struct file *file) {
    size_t range = is(file, "skewed") && random() % 10 ? file->pages / 10 : file->pages;
    (void)file->map[(is(file, "scan") ? file->done : (size_t)random()) % range * page];
    if (++file->done % 500 == 0 && is(file, "churn"))
        require(madvise((void *)file->map, file->pages * page, MADV_PAGEOUT) == 0, "madvise");
}

int main(int argc, char **argv) {
    require(argc > 3 && argc % 3 == 0, "usage: mix WORKERS SECONDS [FILE PATTERN TOUCHES]...");
    page = (size_t)sysconf(_SC_PAGESIZE);
    require(dprintf(1, "%d\n", getpid()) > 0, "print");
    getchar();
    int count = argc / 3 - 1, pause_us = atoi(argv[2]) * 1000000 / STEPS, status;
    struct file files[count];
    for (int i = 0; i < count; i++) {
        char **words = argv + 3 + 3 * i, buffer[4096];
        int fd = open(words[0], O_RDONLY);
        require(fd >= 0, words[0]);
        if (!strcmp(words[1], "hot"))
            while (read(fd, buffer, sizeof buffer) > 0) continue;
        size_t size = (size_t)lseek(fd, 0, SEEK_END);
        char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
        require(map != MAP_FAILED, "mmap");
        files[i] = (struct file){map, size / page, strtoul(words[2], NULL, 10), 0, words[1]};
        if (is(&files[i], "advised") || is(&files[i], "churn"))
            require(madvise(map, size, MADV_RANDOM) == 0, "madvise");
    }
    for (int worker = 1; worker <= atoi(argv[1]); worker++) {
        if (fork() != 0) continue;
        srandom(worker);
        for (size_t step = 1; step <= STEPS; step++) {
            for (int i = 0; i < count; i++)
                while (files[i].done < files[i].touches * step / STEPS) touch(&files[i]);
            if (pause_us > 0) usleep(pause_us);
        }
        return 0;
    }
    while (wait(&status) > 0) require(status == 0, "a worker");
    return 0;
}
