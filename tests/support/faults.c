// Preloaded, it makes the nth write, sync or rename under one folder fail as on a full disk.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static char folder[4096];
static int left;

// Returns how many calls were still to come before the last fault, or 0 if it has happened.
int fail_at(const char *path, int nth) {
    int before = left;
    snprintf(folder, sizeof folder, "%s", path);
    left = nth;
    return before;
}

static int is_due(const char *path) {
    if (left == 0 || strncmp(path, folder, strlen(folder)) != 0 || --left > 0) return 0;
    errno = ENOSPC;
    return 1;
}

static int is_due_for(int file) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return left > 0 && readlink(link, path, sizeof path - 1) > 0 && is_due(path);
}

#define FAULTY(result, name, due, parameters, ...)                              \
    result name parameters {                                                    \
        return due ? -1 : ((result(*) parameters)dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }

FAULTY(ssize_t, write, is_due_for(f), (int f, const void *b, size_t n), f, b, n)
FAULTY(ssize_t, writev, is_due_for(f), (int f, const struct iovec *v, int n), f, v, n)
FAULTY(ssize_t, pwrite64, is_due_for(f), (int f, const void *b, size_t n, off64_t at), f, b, n, at)
FAULTY(int, fsync, is_due_for(f), (int f), f)
FAULTY(int, fdatasync, is_due_for(f), (int f), f)
FAULTY(int, rename, is_due(to), (const char *from, const char *to), from, to)
