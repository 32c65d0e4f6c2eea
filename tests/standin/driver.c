/* A stand-in for NVIDIA's driver, built as NVML and as the CUDA driver's library.
 * It describes the GPUs that __init__.py puts in its variables, and runs no kernel. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 16, NVML_INVALID = 2, NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6 };
enum { CUDA_NO_DEVICE = 100, CUDA_INVALID_DEVICE = 101, CUDA_NOT_SUPPORTED = 801 };

typedef struct {
    char name[96], uuid[64];
    int major, minor, mib, migs;
    unsigned pci_id, bus;
} Gpu;

static Gpu gpus[MOST], instances[MOST][7];
static int count, visible[MOST], visible_count;

static const char *setting(const char *name) { return getenv(name) ? getenv(name) : ""; }

/* STANDIN_FAULTS holds words such as `nvmlInitWithFlags=18` or `nvmlDeviceGetName=hang`. */
static int fault(const char *call) {
    char word[96];
    snprintf(word, sizeof word, " %s=", call);
    const char *found = strstr(setting("STANDIN_FAULTS"), word);
    if (!found) return 0;
    found += strlen(word);
    if (!strncmp(found, "hang", 4)) sleep(600);
    return atoi(found);
}
#define MAY_FAIL if (fault(__func__)) return fault(__func__)

static void read_gpus(void) {
    const char *rest = setting("STANDIN_GPUS");
    for (count = 0; count < MOST; count++) {
        Gpu *g = &gpus[count];
        int used = 0;
        sscanf(rest, "%95[^|]|%d.%d|%63[^|]|%x|%d|%d;%n", g->name, &g->major, &g->minor, g->uuid,
               &g->pci_id, &g->mib, &g->migs, &used);
        if (!used) break;
        g->bus = count + 1;
        rest += used;
    }
}

static int cuda_version(void) {
    int major = 0, minor = 0;
    sscanf(setting("STANDIN_CUDA"), "%d.%d", &major, &minor);
    return major * 1000 + minor * 10;
}

/* NVML. A handle is a pointer to a Gpu. */

typedef struct {
    char legacy[16];
    unsigned domain, bus, device, id, subsystem;
    char bus_id[32];
} Pci;

int nvmlInitWithFlags(unsigned flags) { MAY_FAIL; read_gpus(); return 0; }
int nvmlInit_v2(void) { MAY_FAIL; read_gpus(); return 0; }
int nvmlInit(void) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "Stand-in error"; }
int nvmlSystemGetCudaDriverVersion(int *out) { MAY_FAIL; *out = cuda_version(); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { MAY_FAIL; *out = cuda_version(); return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { MAY_FAIL; *out = count; return 0; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    MAY_FAIL;
    snprintf(out, size, "%s", setting("STANDIN_DRIVER"));
    return 0;
}

/* A fault named `gpu1` refuses that GPU alone, as a scheduler's cgroup does. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **out) {
    char name[16];
    snprintf(name, sizeof name, "gpu%u", index);
    if (fault(name)) return fault(name);
    if (index >= (unsigned)count) return NVML_INVALID;
    *out = &gpus[index];
    return 0;
}

int nvmlDeviceGetName(Gpu *g, char *out, unsigned size) {
    MAY_FAIL;
    snprintf(out, size, "%s", g->name);
    return 0;
}

int nvmlDeviceGetUUID(Gpu *g, char *out, unsigned size) {
    MAY_FAIL;
    snprintf(out, size, "%s", g->uuid);
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(Gpu *g, int *major, int *minor) {
    MAY_FAIL;
    *major = g->major, *minor = g->minor;
    return 0;
}

int nvmlDeviceGetPciInfo_v3(Gpu *g, Pci *out) {
    MAY_FAIL;
    *out = (Pci){.bus = g->bus, .id = g->pci_id << 16 | 0x10de};
    snprintf(out->legacy, sizeof out->legacy, "0000:%02X:00.0", g->bus);
    snprintf(out->bus_id, sizeof out->bus_id, "00000000:%02X:00.0", g->bus);
    return 0;
}

int nvmlDeviceGetMemoryInfo(Gpu *g, unsigned long long total_free_used[3]) {
    MAY_FAIL;
    total_free_used[0] = total_free_used[1] = (unsigned long long)g->mib << 20;
    total_free_used[2] = 0;
    return 0;
}

int nvmlDeviceGetMigMode(Gpu *g, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return g->migs < 0 ? NVML_NOT_SUPPORTED : 0;
}

int nvmlDeviceGetMaxMigDeviceCount(Gpu *g, unsigned *out) {
    *out = g->migs < 0 ? 0 : 7;
    return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *g, unsigned index, Gpu **out) {
    if ((int)index >= g->migs) return NVML_NOT_FOUND;
    *out = &instances[g - gpus][index];
    **out = *g;
    memcpy((*out)->uuid, "MIG", 3);
    (*out)->uuid[strlen(g->uuid) - 1] = '0' + index;
    return 0;
}

/* The CUDA driver API. A device is a position in CUDA_VISIBLE_DEVICES. */

static int named(const char *entry) {
    for (int i = 0; i < count; i++) {
        char index[12];
        snprintf(index, sizeof index, "%d", i);
        if (!strcmp(entry, index) || !strncmp(entry, gpus[i].uuid, strlen(entry))) return i;
    }
    return -1;
}

int cuInit(unsigned flags) {
    MAY_FAIL;
    read_gpus();
    visible_count = 0;
    if (!getenv("CUDA_VISIBLE_DEVICES")) {
        for (; visible_count < count; visible_count++) visible[visible_count] = visible_count;
    } else {
        char *list = strdup(setting("CUDA_VISIBLE_DEVICES")), *rest = NULL;
        for (char *entry = strtok_r(list, ",", &rest);
             entry && named(entry) >= 0 && visible_count < count;
             entry = strtok_r(NULL, ",", &rest))
            visible[visible_count++] = named(entry);
        free(list);
    }
    return visible_count ? 0 : CUDA_NO_DEVICE;
}

#define DEVICE \
    if (device < 0 || device >= visible_count) return CUDA_INVALID_DEVICE; \
    Gpu *g = &gpus[visible[device]]

int cuDriverGetVersion(int *out) { *out = cuda_version(); return 0; }
int cuDeviceGetCount(int *out) { *out = visible_count; return 0; }
int cuDeviceGet(int *out, int device) { DEVICE; (void)g; *out = device; return 0; }
int cuDeviceTotalMem_v2(size_t *out, int device) { DEVICE; *out = (size_t)g->mib << 20; return 0; }

int cuDeviceGetName(char *out, int size, int device) {
    DEVICE;
    snprintf(out, size, "%s", g->name);
    return 0;
}

int cuDeviceGetPCIBusId(char *out, int size, int device) {
    DEVICE;
    snprintf(out, size, "0000:%02X:00.0", g->bus);
    return 0;
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    DEVICE;
    *major = g->major, *minor = g->minor;
    return 0;
}

/* The numbers are those of CUdevice_attribute in cuda.h. */
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    DEVICE;
    switch (attribute) {
    case 10: *out = 32; break;                /* warp size */
    case 13: case 36: *out = 1500000; break;  /* clock rates */
    case 16: *out = 64; break;                /* multiprocessors: TensorFlow ignores a small GPU */
    case 33: *out = g->bus; break;
    case 18: case 20: case 32: case 34: case 50: *out = 0; break; /* modes, PCI device and domain */
    case 75: *out = g->major; break;
    case 76: *out = g->minor; break;
    default: *out = 1024;
    }
    return 0;
}

int cuGetErrorName(int code, const char **out) {
    *out = code == CUDA_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
           : code == CUDA_NOT_SUPPORTED ? "CUDA_ERROR_NOT_SUPPORTED"
                                        : "CUDA_ERROR_UNKNOWN";
    return 0;
}

int cuGetErrorString(int code, const char **out) {
    *out = code == CUDA_NO_DEVICE ? "no CUDA-capable device is detected"
                                  : "the stand-in driver runs no kernel";
    return 0;
}

int cuDevicePrimaryCtxRetain(void **out, int device) { return CUDA_NOT_SUPPORTED; }
int cuCtxCreate_v2(void **out, unsigned flags, int device) { return CUDA_NOT_SUPPORTED; }
/* NVRTC 13 calls it for its cache, without looking whether it is there. */
int cuGetExportTable(const void **out, const void *id) { return CUDA_NOT_SUPPORTED; }
