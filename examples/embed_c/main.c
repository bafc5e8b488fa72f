/* Runs a compiled model from C.
 *
 *     embed_c MODEL.ingot < numbers.txt
 *
 * The model takes one f32 tensor, whose elements are read from standard input. Its first size may vary, and
 * follows from how many numbers there are. Each f32 output is printed on a line, after its name. If
 * the model was compiled with `--metadata labels=a,b,c`, the label of the first row's largest value follows.
 */
#include <ingot/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxRank = 8 };

static void die(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(const ingot_context* context, ingot_status status) {
  if (status != INGOT_OK) die(ingot_context_error(context));
}

static float* readNumbers(size_t* count) {
  size_t capacity = 0;
  float* numbers = NULL;
  char word[64];
  for (*count = 0; scanf("%63s", word) == 1; ++*count) {
    if (*count == capacity) {
      capacity = 2 * capacity + 256;
      float* grown = realloc(numbers, capacity * sizeof(float));
      if (grown == NULL) die("out of memory");
      numbers = grown;
    }
    char* end = NULL;
    numbers[*count] = strtof(word, &end);
    if (*end != '\0') die("the input must be numbers separated by white space");
  }
  return numbers;
}

static void bindInput(ingot_context* context, const ingot_port_info* port, float* numbers, size_t count) {
  if (port->rank < 1 || port->rank > kMaxRank) die("the model's input must have 1 to 8 dimensions");
  int64_t sizes[kMaxRank];
  size_t rowLength = 1;
  for (size_t i = 1; i < port->rank; ++i) {
    sizes[i] = port->min_sizes[i];
    rowLength *= (size_t)sizes[i];
  }
  if (rowLength == 0 || count % rowLength != 0) die("the numbers do not fill whole rows of the input");
  sizes[0] = (int64_t)(count / rowLength);

  const ingot_tensor input = {.data = numbers, .dtype = INGOT_F32, .rank = port->rank, .sizes = sizes};
  check(context, ingot_bind_input_named(context, port->name, &input));
}

static void printOutput(ingot_context* context, size_t index, const char* name) {
  ingot_tensor output;
  check(context, ingot_get_output(context, index, &output));
  if (output.dtype != INGOT_F32) return;
  size_t count = 1;
  for (size_t i = 0; i < output.rank; ++i) count *= (size_t)output.sizes[i];
  printf("%s", name);
  for (size_t i = 0; i < count; ++i) printf(" %.7g", ((const float*)output.data)[i]);
  printf("\n");
}

static void printLabel(ingot_context* context, const char* labels) {
  ingot_tensor scores;
  check(context, ingot_get_output(context, 0, &scores));
  if (scores.dtype != INGOT_F32 || scores.rank == 0 || scores.sizes[0] == 0) return;
  const float* values = scores.data;
  int64_t best = 0;
  for (int64_t i = 1; i < scores.sizes[scores.rank - 1]; ++i) best = values[i] > values[best] ? i : best;
  for (; best > 0; --best) {
    labels = strchr(labels, ',');
    if (labels == NULL) die("the model has more classes than labels");
    ++labels;
  }
  printf("label %.*s\n", (int)strcspn(labels, ","), labels);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: embed_c MODEL.ingot < numbers.txt\n");
    return 2;
  }

  /* Load once, and share the program between threads. */
  char message[512];
  ingot_program* program = NULL;
  if (ingot_program_load(argv[1], 0, &program, message, sizeof message) != INGOT_OK) die(message);
  const ingot_entry_info* entry = ingot_program_describe(program)->entries[0];
  if (entry->input_count != 1) die("the model must have one input");

  /* Give each thread a context, and reuse it for every call. */
  ingot_context* context = NULL;
  if (ingot_context_create(program, &context) != INGOT_OK) die("out of memory");

  size_t count = 0;
  float* numbers = readNumbers(&count);
  bindInput(context, entry->inputs[0], numbers, count);
  check(context, ingot_run(context));
  for (size_t i = 0; i < entry->output_count; ++i) printOutput(context, i, entry->outputs[i]->name);
  const char* labels = ingot_program_metadata(program, "labels");
  if (labels != NULL) printLabel(context, labels);

  free(numbers);
  ingot_context_free(context);
  ingot_program_free(program);
  return 0;
}
