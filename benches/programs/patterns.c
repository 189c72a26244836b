/* patterns CGROUP PATTERN random|normal UNCOUNTED TOUCHES FILE [FILE]: the same reads in every run.
 *
 * It joins the cgroup once its tables are made, so that the limit there is all for the files. After
 * any uncounted touches it prints its id and waits for a line. At the end it prints its misses. */
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>

#include "bench.h"

struct file {
    const volatile char *bytes;
    long pages;
};

static struct file files[2];
static long page_size;
/* For each rank, the sum of 1 / rank up to it. */
static double *harmonic;

static uint64_t draw(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state >> 11;
}

static long zipf(long pages) {
    double wanted = harmonic[pages - 1] * draw() / (1ull << 53);
    long low = 0, high = pages - 1;
    while (low < high) {
        long middle = (low + high) / 2;
        if (harmonic[middle] < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void touch(int file, uint64_t page) {
    (void)files[file].bytes[page % files[file].pages * page_size];
}

static void step(const char *pattern, long done, long all) {
    long pages = files[0].pages;
    if (!strcmp(pattern, "uniform")) {
        touch(0, draw());
    } else if (!strcmp(pattern, "zipf")) {
        /* The prime scatters the hot pages over the file. */
        touch(0, zipf(pages) * 7919);
    } else if (!strcmp(pattern, "two")) {
        touch(done % 4 == 0, done % 4 ? (uint64_t)zipf(pages) : draw());
    } else if (!strcmp(pattern, "moving")) {
        touch(0, pages * done / all + draw() % (pages * 3 / 8));
    } else if (!strcmp(pattern, "cycle")) {
        touch(0, done);
    } else {
        require(!strcmp(pattern, "scan"), pattern);
        touch(done % 2, done % 2 ? (uint64_t)done / 2 : draw());
    }
}

static long misses(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_majflt;
}

int main(int argc, char **argv) {
    require(argc == 7 || argc == 8, "arguments");
    page_size = sysconf(_SC_PAGESIZE);
    for (int i = 0; i < argc - 6; i++) {
        int fd = open(argv[6 + i], O_RDONLY);
        require(fd >= 0, argv[6 + i]);
        long size = lseek(fd, 0, SEEK_END);
        void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
        require(bytes != MAP_FAILED, "mmap");
        require(strcmp(argv[3], "random") || !madvise(bytes, size, MADV_RANDOM), "madvise");
        files[i] = (struct file){bytes, size / page_size};
    }
    harmonic = malloc(files[0].pages * sizeof *harmonic);
    require(harmonic != NULL, "malloc");
    for (long rank = 0; rank < files[0].pages; rank++)
        harmonic[rank] = (rank ? harmonic[rank - 1] : 0) + 1.0 / (rank + 1);
    int members = openat(open(argv[1], O_DIRECTORY), "cgroup.procs", O_WRONLY);
    require(write(members, "0", 1) == 1, argv[1]);

    long uncounted = atol(argv[4]), all = uncounted + atol(argv[5]);
    for (long done = 0; done < uncounted; done++)
        step(argv[2], done, all);
    if (uncounted) {
        printf("%d\n", getpid());
        fflush(stdout);
        getchar();
    }
    long before = misses();
    for (long done = uncounted; done < all; done++)
        step(argv[2], done, all);
    printf("%ld\n", misses() - before);
}
