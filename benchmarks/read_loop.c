// The fastest that files can be read: read_loop THREADS READ_BYTES PASSES FILE...
// Each thread reads whole files into a buffer of its own. It prints bytes a second.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static char **paths;
static long files, read_bytes, passes;
static atomic_long taken, total_bytes;

static void *reader(void *unused) {
    char *buffer = aligned_alloc(4096, read_bytes);
    for (long number; (number = taken++) < files * passes;) {
        int file = open(paths[number % files], O_RDONLY);
        long offset = 0, count;
        while ((count = pread(file, buffer, read_bytes, offset)) == read_bytes) offset += count;
        if (count < 0) {
            perror(paths[number % files]);
            exit(1);
        }
        total_bytes += offset + count;
        close(file);
    }
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    int readers = atoi(arguments[1]);
    read_bytes = atol(arguments[2]), passes = atol(arguments[3]);
    paths = arguments + 4, files = count - 4;
    pthread_t threads[readers];
    double start = now();
    for (int i = 0; i < readers; i++) pthread_create(&threads[i], NULL, reader, NULL);
    for (int i = 0; i < readers; i++) pthread_join(threads[i], NULL);
    printf("%.0f\n", total_bytes / (now() - start));
}
