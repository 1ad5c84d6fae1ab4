// Printing and assertions. A format is the user's text: only its braces mean anything.
#include "elements.h"
#include "render.h"

// Fills in {} and {N}. An empty format joins the values with `separator`.
static int format_values(FILE *out, AnyrtSpan format, const AnyrtAny *values, int32_t count,
                         const char *separator) {
  for (int32_t i = 0; format.size == 0 && i < count; i++) {
    if (i) fputs(separator, out);
    ANYRT_TRY(render(out, &values[i]));
  }
  long next = 0;
  for (const char *at = format.data; at < format.data + format.size; at++) {
    size_t digits = *at == '{' ? strspn(at + 1, "0123456789") : 0;
    if (*at == '{' && at[digits + 1] == '}') {
      long index = digits ? strtol(at + 1, NULL, 10) : next++;
      if (index >= count) {
        return anyrt_raise("IndexError", "the format '%s' needs more than the %d values given",
                           format.data, count);
      }
      ANYRT_TRY(render(out, &values[index]));
      at += digits + 1;
    } else {
      fputc(*at, out);
      at += (*at == '{' || *at == '}') && at[1] == *at;
    }
  }
  return 0;
}

// Text is gathered first, so that lines from several threads do not mix.
typedef struct Line {
  FILE *stream;
  char *text;
  size_t size;
} Line;

static int line_open(Line *line) {
  *line = (Line){0};
  line->stream = open_memstream(&line->text, &line->size);
  return line->stream ? 0 : anyrt_raise("MemoryError", "cannot allocate a line of text");
}

// Ends a line that was written with `status`. It is printed, or raised as an error of `kind`.
static int line_close(Line *line, int status, const char *kind) {
  bool failed = ferror(line->stream);
  if ((fclose(line->stream) != 0 || failed || !line->text) && status == 0) {
    status = anyrt_raise("MemoryError", "cannot allocate a line of text");
  }
  if (status == 0 && kind) {
    status = anyrt_raise(kind, "%s", line->text);
  } else if (status == 0) {
    line->text[line->size] = '\n';
    fwrite(line->text, 1, line->size + 1, stdout);
    fflush(stdout);
  }
  free(line->text);
  return status;
}

ANYRT_PACKED_FUNCTION(print, "(format: str, *values: Any) -> None") {
  Line line;
  ANYRT_TRY(line_open(&line));
  return line_close(
      &line, format_values(line.stream, anyrt_any_span(&args[0]), args + 1, count - 1, " "), NULL);
}

ANYRT_FUNCTION(None, debug_print, (String, location), (Tensor, tensor)) {
  Line line;
  ANYRT_TRY(line_open(&line));
  fprintf(line.stream, "%s: shape = ", location.data);
  render_extents(line.stream, tensor->shape, (size_t)tensor->ndim);
  fprintf(line.stream, ", dtype = %s, data =\n", anyrt_dtype_name(tensor->dtype).text);
  AnyrtAny value = anyrt_any_dltensor(tensor);
  return line_close(&line, render(line.stream, &value), NULL);
}

static int read_condition(const AnyrtAny *condition, bool *out) {
  const DLTensor *tensor = anyrt_any_as_dltensor(condition);
  *out = condition->as.i != 0;
  if (condition->type == ANYRT_INT || condition->type == ANYRT_BOOL) return 0;
  if (!tensor) {
    return anyrt_raise(
        "ValueError",
        "relax.run.assert_op expects a bool, an int or a tensor as its condition, got %s",
        anyrt_any_type_key(condition));
  }
  if (!anyrt_dtype_equal(tensor->dtype, anyrt_dtype(kDLBool, 8)) || tensor->ndim != 0) {
    return anyrt_raise(
        "ValueError",
        "relax.run.assert_op expects a bool tensor of rank 0 as its condition, got %s of rank %d",
        anyrt_dtype_name(tensor->dtype).text, tensor->ndim);
  }
  AnyrtTensor *copy;
  ANYRT_TRY(anyrt_tensor_copy(tensor, ANYRT_CPU, &copy));
  *out = integer_at(&copy->dl, 0);
  anyrt_release(copy);
  return 0;
}

ANYRT_PACKED_FUNCTION(assert_op, "(condition: Any, format: str, *values: Any) -> None") {
  bool holds;
  ANYRT_TRY(read_condition(&args[0], &holds));
  if (holds) return 0;
  AnyrtSpan format = anyrt_any_span(&args[1]);
  if (format.size == 0 && count == 2) return anyrt_raise("AssertionError", "Assertion Failed");
  Line line;
  ANYRT_TRY(line_open(&line));
  return line_close(&line, format_values(line.stream, format, args + 2, count - 2, ", "),
                    "AssertionError");
}

const Builtin print_builtins[] = {
    BUILTIN("relax.run.print", print, 0,
            "Prints a line: the format with each {} filled in, or else the values."),
    BUILTIN("relax.run.assert_op", assert_op, 0,
            "Raises AssertionError, formatted as by print, unless the condition holds."),
    BUILTIN("vm.builtin.debug_print", debug_print, 0,
            "Prints a location, and a tensor's shape, dtype and elements."),
    {0},
};
