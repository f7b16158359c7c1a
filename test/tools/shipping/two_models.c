/* Uses two shipped models as a C program would, and exits with the line of the first failure.
   `lookup` adds rows of the table [[0, 1], [2, 3], ...] to a running total. `product` is x @ w for
   a w of 0.5. The arguments are their weights files, and a cut copy of the first. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"
#include "product.h"

#define CHECK(holds) \
  if (!(holds)) fprintf(stderr, "line %d\n", __LINE__), exit(1)

enum { ROWS = 40, DEPTH = 96, COLUMNS = 80 };

static void *multiply(void *path) {
  product_model *model = product_open((const char *)path, 3);
  CHECK(model);
  float *x = (float *)malloc(sizeof(float) * ROWS * DEPTH);
  for (int i = 0; i < ROWS * DEPTH; i++) x[i] = (float)(i / DEPTH);
  for (int64_t rows = 1; rows <= ROWS; rows += 13) {
    msir_tensor input = {x, MSIR_FLOAT32, 2, {rows, DEPTH}}, output;
    CHECK(product_run(model, &input, &output) == MSIR_OK);
    CHECK(output.dtype == MSIR_FLOAT32 && output.rank == 2 && output.shape[0] == rows);
    for (int i = 0; i < rows * COLUMNS; i++)
      CHECK(((float *)output.data)[i] == (float)(i / COLUMNS * DEPTH / 2));
  }
  for (int power = 38; power < 63; power += 8) {
    msir_tensor huge = {x, MSIR_FLOAT32, 2, {(int64_t)1 << power, DEPTH}}, output;
    CHECK(product_run(model, &huge, &output) == MSIR_OUT_OF_MEMORY);
    CHECK(strstr(product_error(model), "memory"));
  }
  msir_tensor input = {x, MSIR_FLOAT32, 2, {2, DEPTH}}, output;
  CHECK(product_run(model, &input, &output) == MSIR_OK && !*product_error(model));
  free(x);
  product_close(model);
  return NULL;
}

static float total(lookup_model *model, int32_t id) {
  msir_tensor input = {&id, MSIR_INT32, 1, {1}}, output;
  CHECK(lookup_run(model, &input, &output) == MSIR_OK);
  return ((float *)output.data)[1];
}

static void refuse(lookup_model *model, msir_tensor input, int status, const char *message) {
  msir_tensor output;
  CHECK(lookup_run(model, &input, &output) == status);
  CHECK(strstr(lookup_error(model), message));
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  lookup_model *model = lookup_open(argv[1], 0);
  if (!model) return puts(lookup_error(NULL)), 2;
  CHECK(!lookup_open(argv[2], 1) && strstr(lookup_error(NULL), "another model"));
  CHECK(!lookup_open(argv[3], 1) && strstr(lookup_error(NULL), "cut short"));
  CHECK(!lookup_open("", 1) && strstr(lookup_error(NULL), "cannot be read"));
  CHECK(!lookup_open(".", 1) && !lookup_open(NULL, 1) && !lookup_open(argv[1], -1));

  int32_t ids[] = {1, 99};
  CHECK(total(model, 1) == 3 && total(model, 2) == 8);
  msir_tensor dtype = {ids, MSIR_INT64, 1, {1}}, rank = {ids, MSIR_INT32, 2, {1, 1}};
  msir_tensor extent = {ids, MSIR_INT32, 1, {-1}}, data = {NULL, MSIR_INT32, 1, {1}};
  msir_tensor index = {ids, MSIR_INT32, 1, {2}};
  refuse(model, dtype, MSIR_WRONG_INPUT, "must have dtype 3 (int32), got 9");
  refuse(model, rank, MSIR_WRONG_INPUT, "must have rank 1, got 2");
  refuse(model, extent, MSIR_WRONG_INPUT, "negative");
  refuse(model, data, MSIR_WRONG_INPUT, "null");
  refuse(model, index, MSIR_FAILED_CHECK, "IndexError");
  CHECK(lookup_run(model, NULL, NULL) && lookup_run(NULL, &index, &index));
  CHECK(total(model, 0) == 9);
  CHECK(lookup_reset(model) == MSIR_OK && total(model, 0) == 1);
  lookup_close(model);
  lookup_close(NULL);

  pthread_t threads[2];
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, multiply, argv[2]));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  return 0;
}
