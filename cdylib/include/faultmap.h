/* Names ranges of memory for faultmap, so that their misses get rows of their own.
 *
 * There is nothing to link (before glibc 2.34: -ldl). The functions are looked up in the preloaded
 * library. Without it they do nothing and return 0. They are safe in any thread and keep errno. The
 * first call in each source file uses dlsym, so make it outside a signal handler.
 *
 * For C99 and C++11 or later, with GCC or Clang. SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef FAULTMAP_H
#define FAULTMAP_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Not part of the interface. Copies the library's function to `function`, if it is there.
 * A weak symbol would be simpler, but is always null in a program that is built without PIC. */
static inline int faultmap_find_(const char *name, void **cache, void *function) {
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        int saved = errno;
        found = dlsym(NULL, name); /* RTLD_DEFAULT, which may need _GNU_SOURCE */
        if (!found) {
            (void)dlerror(); /* so that the program does not find our error */
            found = cache;   /* stands for "absent" */
        }
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
        errno = saved;
    }
    memcpy(function, &found, sizeof found);
    return found != cache;
}

/* Without this, GCC warns that memory fresh from malloc is read. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define FAULTMAP_UNREAD_ __attribute__((access(none, 1)))
#else
#define FAULTMAP_UNREAD_
#endif

/* Names `length` bytes at `start` until faultmap_untag, or until they are unmapped. The memory is
 * never touched, and the name is copied. Of overlapping tags the smallest wins, then the newest.
 *
 * `id` may be NULL. It gets the number for faultmap_untag, or 0 if no tag was made.
 *
 * Returns 0, or
 *   EINVAL        the name is NULL or empty, or the range passes the end of memory
 *   ENAMETOOLONG  the name has more than 255 bytes
 *   ENOBUFS       the recorder has fallen behind; the log counts the tag as lost
 */
FAULTMAP_UNREAD_
static inline int faultmap_tag(const void *start, size_t length, const char *name, uint64_t *id) {
    static void *cache;
    FAULTMAP_UNREAD_ int (*function)(const void *, size_t, const char *, uint64_t *);
    if (faultmap_find_("faultmap_tag", &cache, &function)) return function(start, length, name, id);
    if (id) *id = 0;
    return 0;
}

/* Ends a tag. An id of 0, or of a tag that has ended already, is no error.
 *
 * Returns 0, or
 *   EINVAL   no tag ever had this id
 *   ENOBUFS  the recorder has fallen behind, and the tag goes on; the call can be repeated
 */
static inline int faultmap_untag(uint64_t id) {
    static void *cache;
    int (*function)(uint64_t);
    return faultmap_find_("faultmap_untag", &cache, &function) ? function(id) : 0;
}

#undef FAULTMAP_UNREAD_
#endif
