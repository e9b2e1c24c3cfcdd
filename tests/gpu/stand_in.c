/* A stand-in for NVIDIA's driver and libraries. Every call succeeds and nothing is computed.
 *
 * Only the calls whose answers TensorFlow reads are written out; stand_in.py adds all the others.
 * STAND_IN_GPUS is the number of GPUs (2), and CUDA_VISIBLE_DEVICES chooses among them as usual.
 * STAND_IN_CAPABILITY is their major compute capability (8).
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_GPUS = 16, VERSION = 12090, PAGE = 2 << 20, NO_DEVICE = 100, OUT_OF_MEMORY = 2 };
static const size_t MEMORY = (size_t)16 << 30;

/* The tests read these. They are indexed by a GPU's number on the host. */
long stand_in_opened[MOST_GPUS], stand_in_bytes[MOST_GPUS], stand_in_copies_to_host;

/* A context is its device's index plus 1, and 0 is none. */
static __thread intptr_t context;

static int visible(int *numbers) {
  const char *total = getenv("STAND_IN_GPUS"), *list = getenv("CUDA_VISIBLE_DEVICES");
  int present = total ? atoi(total) : 2, count = 0, length;
  if (!list)
    for (; count < present; count++) numbers[count] = count;
  else
    for (int n; sscanf(list, "%d%n", &n, &length) == 1 && n >= 0 && n < present;) {
      numbers[count++] = n;
      list += length + (list[length] == ',');
    }
  return count;
}

static int on_host(int device) {
  int numbers[MOST_GPUS];
  visible(numbers);
  return numbers[device];
}

static int new_handle(void **handle) {
  static intptr_t last = 4096;
  *handle = (void *)__sync_add_and_fetch(&last, 16);
  return 0;
}

/* Nothing writes to a GPU's memory, so it never takes any of the host's. */
static int reserve(void **address, size_t size) {
  char *start = mmap(0, size + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *address = (void *)(((uintptr_t)start + PAGE - 1) / PAGE * PAGE);
  return start == MAP_FAILED ? OUT_OF_MEMORY : 0;
}

#define ANSWER(name, type, value) int name(type *answer) { *answer = value; return 0; }
#define HANDLE(name) int name(void **handle) { return new_handle(handle); }

/* The driver. */

int cuDeviceGetCount(int *count) { int numbers[MOST_GPUS]; *count = visible(numbers); return 0; }
int cuInit(void) { int numbers[MOST_GPUS]; return visible(numbers) ? 0 : NO_DEVICE; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Stand-in GPU"); return 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, "0000:f%x:00.0", on_host(device)); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, on_host(device) + 1, 16); return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = MEMORY; return 0; }
int cuGetErrorName(int error, const char **text) { *text = "STAND_IN"; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "the stand-in has no such device"; return 0; }
ANSWER(cuDriverGetVersion, int, VERSION)
ANSWER(cuDeviceTotalMem_v2, size_t, MEMORY)
ANSWER(cuDeviceCanAccessPeer, int, 1)
ANSWER(cuCtxGetCurrent, intptr_t, context)
ANSWER(cuCtxGetDevice, int, context ? context - 1 : 0)
ANSWER(cuEventElapsedTime, float, 1)
ANSWER(cuMemGetAllocationGranularity, size_t, PAGE)
ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
HANDLE(cuStreamCreate)
HANDLE(cuStreamCreateWithPriority)
HANDLE(cuEventCreate)
HANDLE(cuModuleLoadData)
HANDLE(cuModuleLoadFatBinary)
HANDLE(cuModuleGetFunction)

/* An A100's figures, by the numbers of CUdevice_attribute. */
int cuDeviceGetAttribute(int *value, int attribute) {
  static const int values[128] = {
      [1] = 1024, [2] = 1024, [3] = 1024, [4] = 64,               /* threads of a block */
      [5] = INT32_MAX, [6] = 65535, [7] = 65535,                  /* blocks of a grid */
      [8] = 49152, [81] = 49152, [97] = 49152,                    /* shared memory */
      [12] = 65535, [82] = 65535,                                 /* registers */
      [10] = 32, [16] = 108, [39] = 2048,                         /* warp, multiprocessors, their threads */
      [13] = 1410000, [36] = 1410000, [37] = 5120, [38] = 40 << 20, /* clocks, bus, cache */
      [75] = 8, [102] = 1,                                        /* capability 8.0, virtual addresses */
  };
  const char *major = attribute == 75 ? getenv("STAND_IN_CAPABILITY") : 0;
  *value = attribute < 128 ? values[attribute] : 0;
  if (major) *value = atoi(major);
  return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  *flags = 0;
  *active = stand_in_opened[on_host(device)];
  return 0;
}
int cuDevicePrimaryCtxRetain(intptr_t *made, int device) { stand_in_opened[on_host(device)] = 1; *made = device + 1; return 0; }
int cuCtxSetCurrent(intptr_t given) { context = given; return 0; }
int cuCtxGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -5; return 0; }
int cuStreamIsCapturing(void *stream, int *status) { *status = 0; return 0; }
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *data) { function(data); return 0; }

int cuMemAlloc_v2(void **address, size_t size) { stand_in_bytes[on_host(context - 1)] += size; return reserve(address, size); }
int cuMemAddressReserve(void **address, size_t size) { return reserve(address, size); }
int cuMemHostAlloc(void **address, size_t size) { return reserve(address, size); }
int cuMemCreate(void **handle, size_t size, const int *properties) {
  stand_in_bytes[on_host(properties[3])] += size; /* CUmemAllocationProp.location.id */
  return new_handle(handle);
}
int cuPointerGetAttribute(void *value, int attribute) {
  enum { CONTEXT = 1, MEMORY_TYPE = 2, ON_DEVICE = 2, DEVICE_ORDINAL = 9 };
  if (attribute == CONTEXT) *(intptr_t *)value = context ? context : 1;
  else if (attribute == DEVICE_ORDINAL) return cuCtxGetDevice(value);
  else *(int *)value = attribute == MEMORY_TYPE ? ON_DEVICE : 0;
  return 0;
}

/* Whatever comes back from a GPU is zeros, so no loss is ever NaN. */
int cuMemcpyDtoH_v2(void *host, void *device, size_t size) {
  __sync_add_and_fetch(&stand_in_copies_to_host, 1);
  memset(host, 0, size);
  return 0;
}
int cuMemcpyDtoHAsync_v2(void *host, void *device, size_t size) { return cuMemcpyDtoH_v2(host, device, size); }

/* The runtime. */

int cudaGetDeviceCount(int *count) { return cuDeviceGetCount(count); }
int cudaGetDevice(int *device) { return cuCtxGetDevice(device); }
int cudaSetDevice(int device) { return cuCtxSetCurrent(device + 1); }
const char *cudaGetErrorString(void) { return "stand-in"; }
const char *cudaGetErrorName(void) { return "STAND_IN"; }
void **__cudaRegisterFatBinary(void) { static void *binary; return &binary; }
ANSWER(cudaRuntimeGetVersion, int, VERSION)
ANSWER(cudaDriverGetVersion, int, VERSION)
ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 2)
int cudaDeviceGetAttribute(int *value, int attribute) { return cuDeviceGetAttribute(value, attribute); }

/* CUDA 12's cudaDeviceProp, as an array of int. */
int cudaGetDeviceProperties_v2(int *properties) {
  static const int attribute_at[258] = {[74] = 8, [76] = 12, [77] = 10, [80] = 1, [81] = 2, [82] = 3, [83] = 4, [84] = 5,
                                        [85] = 6, [86] = 7, [87] = 13, [90] = 75, [97] = 16, [152] = 36, [153] = 37,
                                        [154] = 38, [156] = 39};
  for (int i = 0; i < 258; i++) cuDeviceGetAttribute(properties + i, attribute_at[i]);
  memcpy(properties + 72, &MEMORY, sizeof MEMORY);
  return 0;
}
int cudaGetDeviceProperties(int *properties) { return cudaGetDeviceProperties_v2(properties); }

int cudaFuncGetAttributes(int *attributes) {
  const int values[14] = {[6] = 1024, [8] = 80, [9] = 80}; /* threads of a block, PTX and binary version */
  memcpy(attributes, values, sizeof values);
  return 0;
}

/* The other libraries. */

const char *nvmlErrorString(void) { return "stand-in"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "575.57.08"); return 0; }
int nvmlDeviceGetFieldValues(void *device, int count, int *field) {
  field[6] = 1; /* nvmlFieldValue_t: an unsigned int, */
  field[7] = field[8] = 0; /* read without error, which is 0 */
  return 0;
}
size_t cudnnGetVersion(void) { return 99900; }
int cudnnGetProperty(int part, int *value) { *value = part == 0 ? 9 : part == 1 ? 99 : 0; return 0; }
int cudnnBackendCreateDescriptor(int kind, void **descriptor) { return new_handle(descriptor); }
HANDLE(cudnnCreate)
HANDLE(cublasCreate_v2)
HANDLE(cublasLtCreate)
HANDLE(cublasLtMatmulDescCreate)
HANDLE(cublasLtMatrixLayoutCreate)
HANDLE(cublasLtMatmulPreferenceCreate)
HANDLE(cusolverDnCreate)

/* cuDNN has one engine for every convolution. It has no notes and no knobs, and needs no workspace. */
int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room, int64_t *count, int64_t *values) {
  enum { INT64 = 3, HEURISTIC_RESULTS = 202, ENGINE = 300, PLAN_CONFIG = 401 };
  if (count) *count = type == INT64 || name == HEURISTIC_RESULTS || name == ENGINE || name == PLAN_CONFIG;
  if (type == INT64 && room) *values = 0;
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
                                   int room, void *results, int *count) {
  memset(results, 0, 96); /* one cublasLtMatmulHeuristicResult_t */
  *count = 1;
  return 0;
}

int cusolverDnDgetrf_bufferSize(void *handle, int rows, int columns, void *matrix, int stride, int *size) { *size = 1; return 0; }
