/* A stand-in for libnvidia-ml.so.1, with the ABI and return codes of the driver branch BRANCH.
 *
 * Each call reads its answer from a text file, so a fault can be planted while a program runs.
 * /sys/.nvml/system answers for the driver, and /sys/.nvml/N for the GPU in slot N. A line is a
 * key and its values, and the last line with a key counts. The key is the call's name, followed by
 * its arguments: "NvLinkState.3 0". A key with fewer arguments serves for all of the rest, and "*"
 * overrules every key. A call without a line is not supported. In place of values, "!15" is a
 * return code, and "hang" blocks. Each line of /sys/.nvml/events is a slot and an Xid.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FOLDER "/sys/.nvml/"
#define TRY(call) do { int code_ = (call); if (code_) return code_; } while (0)
#define VERSION(type, number) (sizeof(type) | (number) << 24)
#define HAS_DEPRECATED_CALLS (BRANCH < 700)
#define FIELD_COUNT (BRANCH < 550 ? 170 : BRANCH < 580 ? 261 : 310)

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6,
       INSUFFICIENT_SIZE, DRIVER_NOT_LOADED = 9, TIMEOUT, GPU_IS_LOST = 15, VERSION_MISMATCH = 25 };
enum { SLOTS = 16, LINE = 256, NONE = -1, XID_EVENT = 8, LONGEST_HANG_S = 300 };

typedef unsigned long long u64;
typedef const char *Gpu;

static const char slots[SLOTS], driver[1];
static int users;

static int look_up(Gpu gpu, const char *key, char *value) {
    char path[64] = FOLDER "system", text[16384] = "\n", wanted[LINE];
    if (gpu != driver) sprintf(path, FOLDER "%d", (int)(gpu - slots));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    ssize_t size = read(file, text + 1, sizeof text - 2);
    close(file);
    int length = snprintf(wanted, LINE, "\n%s ", key);
    const char *last = NULL;
    for (const char *at = text; size > 0 && (at = strstr(at, wanted)); at++) last = at + length;
    return last && sscanf(last, "%255[^\n]", value) == 1;
}

/* A thread that is stuck in the driver handles no signal. */
static void hang(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    usleep(100000);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int answer(Gpu gpu, const char *name, char *value) {
    for (int tenths = 0; tenths < 10 * LONGEST_HANG_S; tenths++, hang()) {
        char key[LINE];
        strcpy(key, name);
        if (!look_up(driver, "*", value) && !look_up(gpu, "*", value))
            while (!look_up(gpu, key, value)) {
                if (!strrchr(key, '.')) return NOT_SUPPORTED;
                *strrchr(key, '.') = 0;
            }
        if (strcmp(value, "hang")) return *value == '!' ? atoi(value + 1) : SUCCESS;
    }
    return TIMEOUT;
}

static int ask(Gpu gpu, const char *name, int a, int b, int c, char *value) {
    if (!users) return UNINITIALIZED;
    if (gpu != driver && (gpu < slots || gpu >= slots + SLOTS)) return INVALID_ARGUMENT;
    char key[LINE];
    int length = sprintf(key, "%s", name), arguments[] = {a, b, c};
    for (int i = 0; i < 3 && arguments[i] != NONE; i++)
        length += sprintf(key + length, ".%d", arguments[i]);
    return answer(gpu, key, value);
}

static int numbers(Gpu gpu, const char *name, int a, int b, int c, u64 *found) {
    char value[LINE], *at = value;
    TRY(ask(gpu, name, a, b, c, value));
    for (int i = 0; i < SLOTS; i++) found[i] = strtoull(at, &at, 0);
    return SUCCESS;
}

static int text(Gpu gpu, const char *name, char *out, unsigned size) {
    char value[LINE];
    TRY(ask(gpu, name, NONE, NONE, NONE, value));
    if (!out) return INVALID_ARGUMENT;
    if (strlen(value) >= size) return INSUFFICIENT_SIZE;
    strcpy(out, value);
    return SUCCESS;
}

#define READ(gpu, name, a, b, c) u64 n[SLOTS]; TRY(numbers(gpu, name, a, b, c, n))
#define PLAIN(gpu, name) READ(gpu, name, NONE, NONE, NONE)
#define GIVE(name, a, b, c) \
    { if (!out) return INVALID_ARGUMENT; READ(gpu, name, a, b, c); *out = n[0]; return SUCCESS; }
#define ALIAS(name, key, type) int nvmlDeviceGet##name(Gpu gpu, type *out) GIVE(key, NONE, NONE, NONE)
#define GET(name, type) ALIAS(name, #name, type)
#define GET1(name, type) int nvmlDeviceGet##name(Gpu gpu, int a, type *out) GIVE(#name, a, NONE, NONE)
#define GET2(name, type) int nvmlDeviceGet##name(Gpu gpu, int a, int b, type *out) GIVE(#name, a, b, NONE)
#define PAIR(name) int nvmlDeviceGet##name(Gpu gpu, unsigned *first, unsigned *second) \
    { PLAIN(gpu, #name); *first = n[0]; *second = n[1]; return SUCCESS; }
#define TEXT(name) \
    int nvmlDeviceGet##name(Gpu gpu, char *out, unsigned size) { return text(gpu, #name, out, size); }

/* The driver */

int nvmlInitWithFlags(unsigned flags) {
    char value[LINE];
    int code = answer(driver, "Init", value);
    if (!code) __sync_fetch_and_add(&users, 1);
    return code == NOT_SUPPORTED ? DRIVER_NOT_LOADED : code;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return users ? __sync_fetch_and_sub(&users, 1), SUCCESS : UNINITIALIZED; }

const char *nvmlErrorString(int code) {
    switch (code) {
    case SUCCESS: return "Success";
    case NOT_SUPPORTED: return "Not Supported";
    case GPU_IS_LOST: return "GPU is lost";
    case VERSION_MISMATCH: return "Argument version mismatch";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(driver, "DriverVersion", out, size); }
int nvmlSystemGetNVMLVersion(char *out, unsigned size) { return text(driver, "NVMLVersion", out, size); }
int nvmlSystemGetCudaDriverVersion(int *out) { PLAIN(driver, "CudaDriverVersion"); *out = n[0]; return SUCCESS; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return nvmlSystemGetCudaDriverVersion(out); }

/* Handles. "Slots" is the count of the GPUs that the driver has, and then the slot of each. */

int nvmlDeviceGetCount_v2(unsigned *out) { PLAIN(driver, "Slots"); *out = n[0]; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *out) {
    char value[LINE];
    PLAIN(driver, "Slots");
    if (index >= n[0] || !out) return INVALID_ARGUMENT;
    TRY(answer(slots + n[1 + index], "Handle", value));
    *out = slots + n[1 + index];
    return SUCCESS;
}

static int find(const char *key, const char *wanted, Gpu *out) {
    char value[LINE];
    PLAIN(driver, "Slots");
    for (unsigned i = 0; i < n[0]; i++)
        if (look_up(slots + n[1 + i], key, value) && !strcmp(value, wanted))
            return nvmlDeviceGetHandleByIndex_v2(i, out);
    return NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Gpu *out) { return find("UUID", uuid, out); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, Gpu *out) {
    unsigned domain, bus, device;
    char padded[32];
    if (!bus_id || sscanf(bus_id, "%x:%x:%x", &domain, &bus, &device) != 3) return INVALID_ARGUMENT;
    sprintf(padded, "%08X:%02X:%02X.0", domain, bus, device);
    return find("BusId", padded, out);
}

int nvmlDeviceGetIndex(Gpu gpu, unsigned *out) {
    PLAIN(driver, "Slots");
    for (*out = 0; *out < n[0]; ++*out)
        if (slots + n[1 + *out] == gpu) return SUCCESS;
    return INVALID_ARGUMENT;
}

/* What a GPU is */

TEXT(Name) TEXT(UUID) TEXT(Serial) TEXT(VbiosVersion) TEXT(BoardPartNumber)
GET(Architecture, unsigned) GET(MinorNumber, unsigned) GET(ModuleId, unsigned)
GET(PersistenceMode, unsigned) GET(ComputeMode, unsigned) GET(VirtualizationMode, unsigned)
PAIR(CudaComputeCapability) PAIR(MigMode) PAIR(EccMode)

typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; } Pci;
int nvmlDeviceGetPciInfo_v3(Gpu gpu, Pci *out) {
    PLAIN(gpu, "PciIds");
    TRY(text(gpu, "BusId", out->bus_id, sizeof out->bus_id));
    sscanf(out->bus_id, "%x:%x:%x", &out->domain, &out->bus, &out->device);
    strcpy(out->legacy, out->bus_id + 4);
    out->id = n[0], out->subsystem = n[1];
    return SUCCESS;
}

typedef struct { u64 total, free, used; } Memory;
int nvmlDeviceGetMemoryInfo(Gpu gpu, Memory *out) {
    PLAIN(gpu, "MemoryInfo");
    *out = (Memory){n[0], n[0] - n[1], n[1]};
    return SUCCESS;
}

typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;
int nvmlDeviceGetMemoryInfo_v2(Gpu gpu, Memory2 *out) {
    if (out->version != VERSION(Memory2, 2)) return VERSION_MISMATCH;
    PLAIN(gpu, "MemoryInfo");
    *out = (Memory2){out->version, n[0], n[1], n[0] - n[1], 0};
    return SUCCESS;
}

/* Sensors */

GET(PowerUsage, unsigned) GET(EnforcedPowerLimit, unsigned) GET(PowerManagementLimit, unsigned)
GET(PowerManagementDefaultLimit, unsigned) GET(PerformanceState, unsigned)
GET(CurrPcieLinkWidth, unsigned) GET(MaxPcieLinkWidth, unsigned) GET(PcieReplayCounter, unsigned)
GET(CurrPcieLinkGeneration, unsigned) GET(MaxPcieLinkGeneration, unsigned)
GET(GpuMaxPcieLinkGeneration, unsigned)
GET1(ClockInfo, unsigned) GET1(MaxClockInfo, unsigned) GET1(TemperatureThreshold, unsigned)

int nvmlDeviceGetUtilizationRates(Gpu gpu, unsigned out[2]) {
    PLAIN(gpu, "UtilizationRates");
    out[0] = n[0], out[1] = n[1];
    return SUCCESS;
}

#if HAS_DEPRECATED_CALLS
GET1(Temperature, unsigned)
ALIAS(CurrentClocksThrottleReasons, "CurrentClocksEventReasons", u64)
ALIAS(SupportedClocksThrottleReasons, "SupportedClocksEventReasons", u64)
#endif

#if BRANCH >= 535
GET(CurrentClocksEventReasons, u64) GET(SupportedClocksEventReasons, u64)
#endif

#if BRANCH >= 570
typedef struct { unsigned version, sensor; int degrees; } Temperature;
int nvmlDeviceGetTemperatureV(Gpu gpu, Temperature *out) {
    if (out->version != VERSION(Temperature, 1)) return VERSION_MISMATCH;
    READ(gpu, "Temperature", out->sensor, NONE, NONE);
    out->degrees = n[0];
    return SUCCESS;
}

typedef struct { unsigned version; int degrees; } Margin;
int nvmlDeviceGetMarginTemperature(Gpu gpu, Margin *out) {
    if (out->version != VERSION(Margin, 1)) return VERSION_MISMATCH;
    PLAIN(gpu, "MarginTemperature");
    out->degrees = n[0];
    return SUCCESS;
}
#endif

/* Memory errors */

GET2(TotalEccErrors, u64) GET(RetiredPagesPendingStatus, unsigned)
int nvmlDeviceGetMemoryErrorCounter(Gpu gpu, int kind, int span, int place, u64 *out)
    GIVE("MemoryErrorCounter", kind, span, place)

int nvmlDeviceGetRemappedRows(Gpu gpu, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    PLAIN(gpu, "RemappedRows");
    *corrected = n[0], *uncorrected = n[1], *pending = n[2], *failed = n[3];
    return SUCCESS;
}

int nvmlDeviceGetRowRemapperHistogram(Gpu gpu, unsigned out[5]) {
    PLAIN(gpu, "RowRemapperHistogram");
    for (int i = 0; i < 5; i++) out[i] = n[i];
    return SUCCESS;
}

#if BRANCH >= 550
typedef struct { unsigned version; u64 counts[11]; unsigned is_over_threshold; } Sram;
int nvmlDeviceGetSramEccErrorStatus(Gpu gpu, Sram *out) {
    if (out->version != VERSION(Sram, 1)) return VERSION_MISMATCH;
    PLAIN(gpu, "SramEccErrorStatus");
    if (geteuid()) return NO_PERMISSION;
    memcpy(out->counts, n, sizeof out->counts);
    out->is_over_threshold = n[11];
    return SUCCESS;
}
#endif

#if BRANCH >= 580
typedef struct { unsigned version, channel, tpc; } Repair;
int nvmlDeviceGetRepairStatus(Gpu gpu, Repair *out) {
    if (out->version != VERSION(Repair, 1)) return VERSION_MISMATCH;
    PLAIN(gpu, "RepairStatus");
    out->channel = n[0], out->tpc = n[1];
    return SUCCESS;
}
#endif

/* NVLink and its fabric */

GET1(NvLinkState, unsigned) GET1(NvLinkVersion, unsigned) GET1(NvLinkRemoteDeviceType, unsigned)
GET2(NvLinkCapability, unsigned) GET2(NvLinkErrorCounter, u64)

#if BRANCH >= 550
GET(C2cModeInfoV, unsigned)
#endif

typedef struct { unsigned char uuid[16]; int status; unsigned clique; unsigned char state; } Fabric;
static int fabric(Gpu gpu, Fabric *out, unsigned *mask, unsigned char *summary) {
    PLAIN(gpu, "GpuFabricInfo");
    memset(out->uuid, n[2] ? 0x5a : 0, sizeof out->uuid);
    out->state = n[0], out->status = n[1], out->clique = n[2];
    if (mask) *mask = n[3];
    if (summary) *summary = n[4];
    return SUCCESS;
}

#if HAS_DEPRECATED_CALLS
int nvmlDeviceGetGpuFabricInfo(Gpu gpu, Fabric *out) { return fabric(gpu, out, NULL, NULL); }
#endif

#if BRANCH >= 550
typedef struct { unsigned version; Fabric fabric; unsigned mask; } Fabric2;
typedef struct { unsigned version; Fabric fabric; unsigned mask; unsigned char summary; } Fabric3;
int nvmlDeviceGetGpuFabricInfoV(Gpu gpu, Fabric3 *out) {
    int is_third = BRANCH >= 580 && out->version == VERSION(Fabric3, 3);
    if (!is_third && out->version != VERSION(Fabric2, 2)) return VERSION_MISMATCH;
    return fabric(gpu, &out->fabric, &out->mask, is_third ? &out->summary : NULL);
}
#endif

/* The call succeeds even if no field does. A field's line has its value, and then its type. Only
 * the bytes of that type are written, so a reader that takes the wrong member gets nonsense. */
typedef struct { unsigned id, scope; long long time_us, latency_us; int type, code; u64 value; } Field;
int nvmlDeviceGetFieldValues(Gpu gpu, int count, Field *fields) {
    char value[LINE];
    TRY(ask(gpu, "Handle", NONE, NONE, NONE, value));
    if (count <= 0 || !fields) return INVALID_ARGUMENT;
    for (Field *field = fields; field < fields + count; field++) {
        u64 n[SLOTS];
        field->time_us = time(NULL) * 1000000LL;
        field->code = field->id >= FIELD_COUNT ? INVALID_ARGUMENT
                                               : numbers(gpu, "Field", field->id, field->scope, NONE, n);
        if (field->code) continue;
        field->type = n[1];
        field->value = n[1] == 1 || n[1] == 5 ? 0xdeadULL << 32 | (unsigned)n[0] : n[0];
    }
    return SUCCESS;
}

/* Events. A set hears only of what happens after a GPU was registered in it. */

typedef struct { long read_to, since[SLOTS]; unsigned registered; } Set;
typedef struct { Gpu gpu; u64 type, data; unsigned gpu_instance, compute_instance; } Event;

GET(SupportedEventTypes, u64)

int nvmlEventSetCreate(Set **out) {
    if (!users) return UNINITIALIZED;
    *out = calloc(1, sizeof(Set));
    return SUCCESS;
}

int nvmlEventSetFree(Set *set) { return users ? free(set), SUCCESS : UNINITIALIZED; }

int nvmlDeviceRegisterEvents(Gpu gpu, u64 types, Set *set) {
    struct stat status;
    PLAIN(gpu, "SupportedEventTypes");
    if (types & ~n[0]) return NOT_SUPPORTED;
    if (types & XID_EVENT && !stat(FOLDER "events", &status))
        set->registered |= 1 << (gpu - slots), set->since[gpu - slots] = status.st_size;
    return SUCCESS;
}

static int next_event(Set *set, Event *out) {
    FILE *file = fopen(FOLDER "events", "re");
    int slot, xid, found = 0;
    if (!file) return 0;
    fseek(file, set->read_to, SEEK_SET);
    while (!found && fscanf(file, "%d %d\n", &slot, &xid) == 2) {
        set->read_to = ftell(file);
        found = set->registered >> slot & 1 && set->read_to > set->since[slot];
    }
    if (found) *out = (Event){slots + slot, XID_EVENT, xid, ~0u, ~0u};
    fclose(file);
    return found;
}

int nvmlEventSetWait_v2(Set *set, Event *out, unsigned timeout_ms) {
    char value[LINE];
    if (!set || !out) return INVALID_ARGUMENT;
    for (unsigned waited_ms = 0; !next_event(set, out); waited_ms += 10) {
        TRY(ask(driver, "EventSetWait", NONE, NONE, NONE, value));
        if (waited_ms >= timeout_ms) return TIMEOUT;
        usleep(10000);
    }
    return SUCCESS;
}
