/* Runs a compiled model from C. The arguments' bytes come on stdin, and the results' go to stdout.
   model.h, which the test writes from the manifest, has the sizes. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

typedef struct msir_host msir_host;
typedef void msir_kernel(void *const *buffers, int64_t first, int64_t end, int64_t thread);
typedef struct { const msir_host *host; int64_t site; void *const *buffers; } msir_message;
struct msir_host {
  int64_t threads;
  void (*parallel_for)(const msir_host *, msir_kernel *, void *const *buffers, int64_t count);
  void *(*allocate)(const msir_host *, void *old, int64_t bytes);
  int32_t (*message)(const msir_message *);
  int32_t (*poll)(const msir_host *);
  void *pool;
};

int32_t msir_prepare(const msir_host *, void *const *weights, void *packed);
int64_t msir_workspace_bytes(const int64_t *dims);
int32_t msir_run(const msir_host *, const void *packed, void *workspace, void *const *buffers,
                 int64_t *dims);
int64_t msir_pool_bytes(int64_t threads);
void msir_start(void *pool, int64_t threads);
void msir_parallel_for(const msir_host *, msir_kernel *, void *const *buffers, int64_t count);
void *msir_allocate(const msir_host *, void *old, int64_t bytes);

static int32_t stop(const msir_message *message) { return 1; }
static int32_t go_on(const msir_host *host) { return 0; }

int main(void) {
  msir_host host = {3, msir_parallel_for, msir_allocate, stop, go_on, malloc(msir_pool_bytes(3))};
  void *buffers[ARGUMENTS + RESULTS], *weights[WEIGHTS + 1], *packs[PACKS + 1];
  for (int i = 0; i < ARGUMENTS + RESULTS; i++) buffers[i] = malloc(buffer_bytes[i]);
  for (int i = 0; i < ARGUMENTS; i++)
    if (fread(buffers[i], 1, buffer_bytes[i], stdin) != buffer_bytes[i]) return 100;
  for (int i = 0; i < WEIGHTS; i++) weights[i] = buffers[weight_positions[i]];
  for (int i = 0; i < PACKS; i++) packs[i] = malloc(pack_bytes[i]);
  msir_start(host.pool, host.threads);
  int32_t status = msir_prepare(&host, weights, packs);
  if (!status) status = msir_run(&host, packs, malloc(msir_workspace_bytes(NULL)), buffers, NULL);
  for (int i = ARGUMENTS; i < ARGUMENTS + RESULTS; i++) fwrite(buffers[i], 1, buffer_bytes[i], stdout);
  return status;
}
