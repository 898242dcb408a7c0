/* Gives the limit on locked memory that /sys/.memlock holds, in KiB. A GPU node has none, and in a
 * container not even root may lift the real one. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *limit) {
    FILE *file = resource == RLIMIT_MEMLOCK ? fopen("/sys/.memlock", "re") : NULL;
    unsigned long long size_kib;
    if (!file) return syscall(SYS_prlimit64, 0, resource, NULL, limit);
    int is_limited = fscanf(file, "%llu", &size_kib) == 1;
    limit->rlim_cur = limit->rlim_max = is_limited ? size_kib << 10 : RLIM64_INFINITY;
    return fclose(file);
}

int getrlimit(__rlimit_resource_t resource, struct rlimit *limit) {
    return getrlimit64(resource, (struct rlimit64 *)limit);
}
