/* Generates tokens from C, with a decoder-only model that `ingot-generate NAME -o MODEL.ingot` saved.
 *
 *     generate MODEL.ingot COUNT TEMPERATURE TOKEN...
 *
 * Prints up to COUNT token ids that follow the given ones. A temperature of 0 takes the likeliest each time.
 */
#include <ingot/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { kTokens, kPositions, kMask, kWanted, kFirstCache };
enum { kLogits, kHistory, kBias, kSettings, kDraws };

static void die(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(const ingot_context* context, ingot_status status) {
  if (status != INGOT_OK) die(ingot_context_error(context));
}

/* The program keeps this memory until it ends. */
static void* zeros(int64_t count, size_t size) {
  void* memory = calloc((size_t)count, size);
  if (memory == NULL) die("out of memory");
  return memory;
}

static void bind(ingot_context* context, size_t index, void* data, ingot_dtype dtype, size_t rank,
                 const int64_t* sizes) {
  const ingot_tensor tensor = {data, dtype, rank, sizes};
  check(context, ingot_bind_input(context, index, &tensor));
}

static ingot_tensor run(ingot_context* context) {
  ingot_tensor result;
  check(context, ingot_run(context));
  check(context, ingot_get_output(context, 0, &result));
  return result;
}

/* The KV cache is the caller's. `read` and `step` take the same tensors, [batch, heads, capacity, features].
 */
static void bindCache(ingot_context* context, const ingot_entry_info* read, int64_t capacity) {
  for (size_t i = kFirstCache; i < read->input_count; ++i) {
    const int64_t sizes[] = {1, read->inputs[i]->min_sizes[1], capacity, read->inputs[i]->min_sizes[3]};
    void* cache = zeros(sizes[1] * capacity * sizes[3], sizeof(float));
    for (int entry = 0; entry < 2; ++entry) {
      check(context, ingot_context_select(context, entry == 0 ? "read" : "step"));
      bind(context, i, cache, INGOT_F32, 4, sizes);
    }
  }
}

static int isEnd(int64_t token, const char* ends) {
  for (char* rest = NULL; *ends != '\0'; ends = rest) {
    if (strtoll(ends, &rest, 10) == token) return 1;
    if (rest == ends) break;
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc < 5) die("usage: generate MODEL.ingot COUNT TEMPERATURE TOKEN...");
  char message[512];
  ingot_program* program = NULL;
  ingot_context* context = NULL;
  if (ingot_program_load(argv[1], 0, &program, message, sizeof message) != INGOT_OK) die(message);
  if (ingot_context_create(program, &context) != INGOT_OK) die("out of memory");
  const char* ends = ingot_program_metadata(program, "ingot.eos_token_id");
  if (ends == NULL) die("the artifact is not one of a pretrained model");
  const ingot_entry_info* read = ingot_program_describe(program)->entries[0];

  int64_t length = argc - 4;
  const int64_t most = length + strtoll(argv[2], NULL, 10);
  if (most <= length) die("COUNT must be positive");
  int64_t* tokens = zeros(3 * most, sizeof(int64_t));
  int64_t* positions = tokens + most;
  int64_t* mask = positions + most;
  for (int64_t i = 0; i < most; ++i) {
    tokens[i] = i < length ? strtoll(argv[i + 4], NULL, 10) : 0;
    positions[i] = i;
    mask[i] = 1;
  }
  bindCache(context, read, most + 1);
  const int64_t vocabulary = read->outputs[0]->min_sizes[2];
  float* bias = zeros(vocabulary, sizeof(float));
  /* The repetition penalty, the temperature, top-k, top-p and min-p. */
  float settings[] = {1, strtof(argv[3], NULL), 50, 1, 0};

  for (int64_t done = 0; length < most; done = length++) {
    int64_t last = length - done - 1;
    check(context, ingot_context_select(context, last > 0 ? "read" : "step"));
    bind(context, kTokens, tokens + done, INGOT_I64, 2, (int64_t[]){1, length - done});
    bind(context, kPositions, positions + done, INGOT_I64, 2, (int64_t[]){1, length - done});
    bind(context, kMask, mask, INGOT_I64, 2, (int64_t[]){1, length});
    bind(context, kWanted, &last, INGOT_I64, 1, (int64_t[]){1});
    const ingot_tensor logits = run(context);

    double draw = drand48();
    check(context, ingot_context_select(context, settings[1] > 0 ? "sample" : "greedy"));
    check(context, ingot_bind_input(context, kLogits, &logits));
    bind(context, kHistory, tokens, INGOT_I64, 2, (int64_t[]){1, length});
    bind(context, kBias, bias, INGOT_F32, 1, &vocabulary);
    bind(context, kSettings, settings, INGOT_F32, 1, (int64_t[]){5});
    if (settings[1] > 0) bind(context, kDraws, &draw, INGOT_F64, 1, (int64_t[]){1});
    tokens[length] = *(const int64_t*)run(context).data;
    printf("%lld\n", (long long)tokens[length]);
    if (isEnd(tokens[length], ends)) break;
  }

  free(bias);
  free(tokens);
  ingot_context_free(context);
  ingot_program_free(program);
  return 0;
}
