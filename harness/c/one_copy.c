/* An LD_AUDIT library that keeps a process to one copy of each ROCm library.
 *
 * A PyTorch wheel bundles HIP, HSA and RCCL, and asks for them by names that a preloaded copy does
 * not answer to, so the loader would map both. Here the first copy that is mapped answers every
 * later request for the same library.
 *
 * The loader runs this code in a namespace of its own, possibly with another release's C library,
 * so it calls no library function. The loader also holds its lock during every call.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <link.h>

static const char *const stems[] = {
    "libamdhip64.so", "libhsa-runtime64.so",        "librccl.so",
    "libnccl.so",     "librocprofiler-register.so", "librocprofiler-sdk.so",
};
enum { LIBRARIES = sizeof stems / sizeof *stems };

/* The path of each library's first copy, or an empty string. */
static char first_copies[LIBRARIES][PATH_MAX];

/* Returns the entry of first_copies for a path, or null. A name with no folder gets null as well:
 * the loader must keep that name to check symbol versions, and will try it in each folder next. */
static char *first_copy_of(const char *path) {
    const char *file = 0;
    for (; *path; path++)
        if (*path == '/') file = path + 1;
    for (int library = 0; file && library < LIBRARIES; library++) {
        int same = 0;
        while (stems[library][same] && stems[library][same] == file[same]) same++;
        if (!stems[library][same]) return first_copies[library];
    }
    return 0;
}

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *object, Lmid_t namespace, uintptr_t *cookie) {
    (void)namespace, (void)cookie;
    char *first = first_copy_of(object->l_name);
    if (first && !*first)
        for (int at = 0; object->l_name[at] && at < PATH_MAX - 1; at++) first[at] = object->l_name[at];
    return 0;
}

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned reason) {
    (void)cookie, (void)reason;
    char *first = first_copy_of(path);
    return first && *first ? first : (char *)path;
}
