// The C interface: plan a convolution to learn its output's shape, run it, and call an op by name.

#include <stdio.h>
#include <stdlib.h>

#include "phi/capi/phi_c.h"

static void check(phi_status status) {
  if (status == PHI_OK) return;
  fprintf(stderr, "%s\n", phi_last_error());
  exit(1);
}

int main(void) {
  phi_context* context = NULL;
  check(phi_context_create(NULL, &context));

  float image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  float filter[] = {1, 1, 1, 1};
  const phi_tensor inputs[] = {
      {.data = image, .dtype = PHI_FLOAT32, .rank = 4, .shape = (int64_t[]){1, 1, 3, 3}},
      {.data = filter, .dtype = PHI_FLOAT32, .rank = 4, .shape = (int64_t[]){1, 1, 2, 2}}};
  const phi_attribute attributes[] = {
      {.name = "paddings", .type = PHI_ATTRIBUTE_INTEGER, .integer = 1},
      {.name = "strides", .type = PHI_ATTRIBUTE_INTEGER, .integer = 2}};

  phi_plan* plan = NULL;
  phi_plan_info info;
  check(
      phi_plan_create(context, "conv2d", (phi_operands){inputs, 2, NULL, 0}, attributes, 2, &plan));
  check(phi_plan_describe(plan, &info));
  printf("phi kernels %s runs '%s' with %s\n", phi_version(), info.problem, info.kernel);

  phi_tensor sums = info.outputs[0];
  const int64_t count = sums.shape[2] * sums.shape[3];
  float* values = malloc(count * sizeof(float));
  sums.data = values;
  check(phi_plan_run(plan, context, (phi_operands){inputs, 2, &sums, 1}, NULL, 0));

  const phi_tensor dividend_and_divisor[] = {
      sums, {.data = &(double){4}, .dtype = PHI_FLOAT64, .kind = PHI_SCALAR}};
  check(phi_call(context, "divide", (phi_operands){dividend_and_divisor, 2, &sums, 1}, NULL, 0));
  printf("means:");
  for (int64_t i = 0; i < count; ++i) printf(" %g", values[i]);
  printf("\n");

  if (phi_call(context, "add", (phi_operands){inputs, 2, &sums, 1}, NULL, 0) != PHI_OK)
    printf("an error reads: %s\n", phi_last_error());

  free(values);
  phi_plan_destroy(plan);
  phi_context_destroy(context);
  return 0;
}
