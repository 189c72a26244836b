/* spread: runs 300 functions, each on a page of its own. Then it reads a table of 8 MiB. */
#include "common.h"

#define FUNCTION(name)                                                  \
    __attribute__((noinline, aligned(4096))) void name(void) {          \
        __asm__ volatile("");                                           \
    }
#define CALL(name) name();
#define TEN(each, a) each(a##0) each(a##1) each(a##2) each(a##3) each(a##4) each(a##5) each(a##6) each(a##7) each(a##8) each(a##9)
#define FIFTY(each, a) TEN(each, a##0) TEN(each, a##1) TEN(each, a##2) TEN(each, a##3) TEN(each, a##4)
#define ALL(each) FIFTY(each, step_0) FIFTY(each, step_1) FIFTY(each, step_2) FIFTY(each, step_3) FIFTY(each, step_4) FIFTY(each, step_5)

ALL(FUNCTION)

static const char table[8 << 20] = {1};

/* It must not share the page of the last. */
__attribute__((aligned(4096))) int main(void) {
    // cppcheck-suppress unknownMacro
    ALL(CALL)
    // Backwards, so that readahead cannot keep ahead of it.
    for (size_t page = sizeof table / PAGE; page > 0; page--) touch(table, page - 1, 1);
    say("total", major_faults(RUSAGE_SELF));
    return 0;
}
