/* Serves all-MiniLM-L6-v2. Each line of the input has the token ids of a sentence, and each line
   of the output has its embedding: the mean over its tokens, scaled to length 1. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "minilm.h"

enum { MOST_TOKENS = 512 };

/* The number of ids in `line`, or -1 if it has too many, or anything else. */
static int64_t parse(const char *line, int64_t *ids) {
  int64_t count = 0;
  for (char *end;; line = end) {
    long long id = strtoll(line, &end, 10);
    if (end == line) break;
    if (count == MOST_TOKENS) return -1;
    ids[count++] = id;
  }
  char other;
  return sscanf(line, " %c", &other) == 1 ? -1 : count;
}

static void print_embedding(const msir_tensor *states) {
  const float *state = states->data;
  int64_t tokens = states->shape[1], width = states->shape[2];
  double sum[width], squares = 0;
  for (int64_t j = 0; j < width; j++) sum[j] = 0;
  for (int64_t i = 0; i < tokens; i++)
    for (int64_t j = 0; j < width; j++) sum[j] += state[i * width + j];
  for (int64_t j = 0; j < width; j++) squares += sum[j] * sum[j];
  for (int64_t j = 0; j < width; j++) printf(j ? " %.6f" : "%.6f", sum[j] / sqrt(squares));
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s minilm.safetensors < ids\n", argv[0]), 2;
  minilm_model *model = minilm_open(argv[1], 0);
  if (!model) return fprintf(stderr, "%s: %s\n", argv[1], minilm_error(NULL)), 1;

  static int64_t ids[MOST_TOKENS], mask[MOST_TOKENS], types[MOST_TOKENS];
  for (int i = 0; i < MOST_TOKENS; i++) mask[i] = 1;
  char *line = NULL;
  size_t capacity = 0;
  int status = 0;
  while (getline(&line, &capacity, stdin) >= 0) {
    int64_t count = parse(line, ids);
    msir_tensor inputs[minilm_INPUTS] = {
        {ids, MSIR_INT64, 2, {1, count}},
        {mask, MSIR_INT64, 2, {1, count}},
        {types, MSIR_INT64, 2, {1, count}},
    };
    msir_tensor outputs[minilm_OUTPUTS];
    if (count < 1)
      status = 1, fprintf(stderr, "a line takes from 1 to %d token ids\n", MOST_TOKENS);
    else if (minilm_run(model, inputs, outputs) != MSIR_OK)
      status = 1, fprintf(stderr, "%s\n", minilm_error(model));
    else
      print_embedding(outputs);
    /* A line that failed leaves an empty one, so that the answers stay in step. */
    putchar('\n');
    fflush(stdout);
  }
  free(line);
  minilm_close(model);
  return status;
}
