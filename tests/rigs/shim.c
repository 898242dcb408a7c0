/* Preloaded between a rank and its MPI library, as a profiler is, to plant a fault.
 *
 * FAULT=clock   MPI_Wtime gives a time that only calls advance, each by its cost below.
 * The others strike calls whose count is FAULT_COUNT, after FAULT_AFTER such calls:
 * FAULT=corrupt changes the first byte that was received.
 * FAULT=skip    does nothing, and reports success.
 * FAULT=error   does nothing, and reports an error.
 * FAULT=stall   never returns.
 *
 * Every argument is taken as a long, which serves the handles of any library.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, \
                   long j, long k, long l
typedef int (*Function)(PARAMETERS);

static long now_us, strikes;
static unsigned char *awaited;

static void *real(const char *name) {
    return dlsym(dlopen(getenv("MPI4PY_LIBMPI"), RTLD_LAZY), name);
}

static int is(const char *fault) { return !strcmp(getenv("FAULT"), fault); }

static int strikes_at(int count) {
    return !is("clock") && count == atoi(getenv("FAULT_COUNT")) &&
           strikes++ >= atoi(getenv("FAULT_AFTER"));
}

double MPI_Wtime(void) {
    return is("clock") ? now_us * 1e-6 : ((double (*)(void))real("PMPI_Wtime"))();
}

#define ONE(name, cost_us, count, received)                                             \
    int MPI_##name(PARAMETERS) {                                                        \
        int struck = strikes_at(count);                                                 \
        now_us += cost_us;                                                              \
        if (struck && is("skip")) return 0;                                             \
        if (struck && is("error")) return 2;                                            \
        while (struck && is("stall")) pause();                                          \
        int code = ((Function)real("PMPI_" #name))(a, b, c, d, e, f, g, h, i, j, k, l); \
        if (struck) awaited = (unsigned char *)(received);                              \
        if (awaited && #name[0] != 'I') *awaited += 1, awaited = 0;                     \
        return code;                                                                    \
    }

/* mpi4py calls the large-count form where the library has it. */
#ifdef wheel
#define WRAP(name, ...) ONE(name, __VA_ARGS__) ONE(name##_c, __VA_ARGS__)
#else
#define WRAP ONE
#endif

WRAP(Send, 1, -1, 0)
WRAP(Recv, 2, b, a)
WRAP(Isend, 4, -1, 0)
WRAP(Irecv, 8, b, a)
WRAP(Wait, 16, -1, 0)
WRAP(Waitall, 64, -1, 0)
WRAP(Barrier, 1000, -1, 0)
WRAP(Sendrecv, 30, b, f)
WRAP(Bcast, 31, b, a)
WRAP(Reduce, 32, c, b)
WRAP(Allreduce, 33, c, b)
WRAP(Reduce_scatter, 34, *(int *)c, b)
WRAP(Alltoall, 35, b, d)
WRAP(Allgather, 36, b, d)
WRAP(Gatherv, 37, b, d)
