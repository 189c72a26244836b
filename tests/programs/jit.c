/* jit FILE: misses on 25 pages from code in anonymous memory, which it names in a perf map. */
#include "common.h"

__attribute__((section("template"), noipa, used)) static char peek(const volatile char *byte) {
    return *byte;
}
extern const char __start_template[], __stop_template[];

int main(int argc, char **argv) {
    CHECK(argc == 2);
    size_t size = (uintptr_t)__stop_template - (uintptr_t)__start_template;
    char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, __start_template, size);
    __builtin___clear_cache(code, code + size);
    CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);

    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *names = fopen(path, "wx");
    CHECK(names && fprintf(names, "%lx %zx =hot;loop (a.js)\n", (unsigned long)code, size) > 0);
    CHECK(fclose(names) == 0);
    say("pid", getpid());

    struct mapping map = map_random(argv[1]);
    for (size_t page = 0; page < 25; page++) ((char (*)(const char *))code)(map.start + page * PAGE);
    return 0;
}
