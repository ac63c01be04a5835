// Poses as NVIDIA's driver with one GPU. STAND_IN_GPU is its compute capability, as in 86, or `stuck`.

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *gpu(void) { return getenv("STAND_IN_GPU") ? getenv("STAND_IN_GPU") : "86"; }

int cuInit(void) {
    while (!strcmp(gpu(), "stuck")) pause();
    return 0;
}

int cuDriverGetVersion(int *version) { return *version = 12040, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Stand-in GPU"), 0; }
// Each test has a folder, and so a GPU, of its own.
int cuDeviceGetUuid(char *uuid) {
    const char *folder = getcwd(NULL, 0);
    return memcpy(uuid, folder + strlen(folder) - 16, 16), 0;
}

int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuStreamCreate(void) { return 0; }
int cuStreamSynchronize(void) { return 0; }
// The GPU is small, so a run that keeps its memory makes later ones fail.
static int allocations;
int cuMemAlloc_v2(void **address, size_t size) { return *address = malloc(size), ++allocations > 4 ? 2 : 0; }
int cuMemFree_v2(void *address) { return free(address), allocations--, 0; }
int cuMemcpy(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { return cuMemcpy(to, from, size); }

int cuDeviceGetAttribute(int *value, int attribute) {
    const int major = 75;
    return *value = attribute == major ? atoi(gpu()) / 10 : atoi(gpu()) % 10, 0;
}
