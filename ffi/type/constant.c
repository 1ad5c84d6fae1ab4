#include "type/constant.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/c_locale.h"
#include "base/compiler.h"

// Each read_* function returns whether it succeeded.
typedef struct Reader {
  const char *at;
  const char *problem;  // what was expected, after a failure
  int depth;
} Reader;

enum { MOST_DEPTH = 32 };

static bool read_operations(Reader *reader, int least_precedence, Constant *out);
static bool read_operand(Reader *reader, Constant *out);

static bool expected(Reader *reader, const char *what) {
  reader->problem = what;
  return false;
}

// Consumes `tokens` if they are ahead. A space in them stands for any white space, or none.
static bool accept(Reader *reader, const char *tokens) {
  const char *at = skip_space(reader->at);
  for (; *tokens; tokens++) {
    if (*tokens == ' ') {
      at = skip_space(at);
    } else if (*at++ != *tokens) {
      return false;
    }
  }
  if (is_letter(at[-1]) && (is_letter(*at) || is_digit(*at))) return false;
  reader->at = at;
  return true;
}

Wide integer_wrap(Wide value, int bits, bool is_unsigned) {
  Wide range = (Wide)1 << bits;
  value &= range - 1;
  return is_unsigned || value < range / 2 ? value : value - range;
}

// Gives an integer the result of an operation, which only an unsigned type may wrap.
static bool store(Reader *reader, Wide value, Number *number) {
  number->integer = integer_wrap(value, MIN(number->bits, 65), number->is_unsigned);
  if (number->is_unsigned || number->integer == value) return true;
  return expected(reader, "arithmetic that does not overflow");
}

static void make_real(Number *number, int bits) {
  long double value = number->is_real ? number->real : (long double)number->integer;
  if (bits == 32) value = (float)value;
  if (bits == 64) value = (double)value;
  *number = (Number){.is_real = true, .bits = bits, .real = value};
}

// Makes the constant an operand of arithmetic, in which nothing is narrower than an int.
static bool promote(Reader *reader, Constant *constant) {
  if (constant->kind == CONSTANT_NULL) return expected(reader, "arithmetic on numbers");
  constant->kind = CONSTANT_NUMBER;
  constant->number.bits = MAX(constant->number.bits, 32);
  return true;
}

static bool compute_real(Reader *reader, char sign, Number *left, Number right) {
  int bits = MAX(left->is_real ? left->bits : 0, right.is_real ? right.bits : 0);
  if (bits > 64) return expected(reader, "no arithmetic on a long double");
  make_real(left, bits);
  make_real(&right, bits);
  double a = (double)left->real, b = (double)right.real;
  switch (sign) {
    case '+': left->real = a + b; break;
    case '-': left->real = a - b; break;
    case '*': left->real = a * b; break;
    case '/': left->real = a / b; break;
    default: return expected(reader, "integers as operands");
  }
  make_real(left, bits);
  return true;
}

// Applies the binary operator whose first character is `sign`, and leaves the result in `*left`.
static bool compute(Reader *reader, char sign, Number *left, Number right) {
  if (left->is_real || right.is_real) return compute_real(reader, sign, left, right);
  if (left->bits > 64 || right.bits > 64) return expected(reader, "operands of up to 64 bits");
  if (sign == '<' || sign == '>') {
    if (right.integer < 0 || right.integer >= left->bits) return expected(reader, "a valid shift");
    int count = (int)right.integer;
    Wide shifted = sign == '<' ? left->integer * ((Wide)1 << count) : left->integer >> count;
    return store(reader, shifted, left);
  }
  if (right.bits > left->bits) left->is_unsigned = right.is_unsigned;
  if (right.bits == left->bits) left->is_unsigned |= right.is_unsigned;
  left->bits = MAX(left->bits, right.bits);
  Wide a = integer_wrap(left->integer, left->bits, left->is_unsigned);
  Wide b = integer_wrap(right.integer, left->bits, left->is_unsigned);
  if (b == 0 && (sign == '/' || sign == '%')) return expected(reader, "no division by zero");
  // A factor is taken as signed, which wraps to the same product and keeps that within a Wide.
  switch (sign) {
    case '+': return store(reader, a + b, left);
    case '-': return store(reader, a - b, left);
    case '*': return store(reader, a * integer_wrap(b, left->bits, false), left);
    case '/': return store(reader, a / b, left);
    case '%':  // undefined in C if the quotient overflows
      return store(reader, a / b, left) && store(reader, a % b, left);
    case '&': return store(reader, a & b, left);
    case '^': return store(reader, a ^ b, left);
    default: return store(reader, a | b, left);
  }
}

// Python's words, and what NULL, INFINITY, HUGE_VAL and NAN expand to.
static bool accept_name(Reader *reader, Constant *out) {
  static const struct {
    char text[24];
    ConstantKind kind;
    int bits;
    float value;
  } names[] = {
      {"None", CONSTANT_NULL},
      {"NULL", CONSTANT_NULL},
      {"nullptr", CONSTANT_NULL},
      {"__null", CONSTANT_NULL},
      {"( void * ) 0", CONSTANT_NULL},
      {"True", CONSTANT_BOOL, 8, 1},
      {"true", CONSTANT_BOOL, 8, 1},
      {"False", CONSTANT_BOOL, 8, 0},
      {"false", CONSTANT_BOOL, 8, 0},
      {"__builtin_inff ( )", CONSTANT_NUMBER, 32, INFINITY},
      {"__builtin_huge_valf ( )", CONSTANT_NUMBER, 32, INFINITY},
      {"__builtin_huge_val ( )", CONSTANT_NUMBER, 64, INFINITY},
      {"__builtin_nanf ( \"\" )", CONSTANT_NUMBER, 32, NAN},
  };
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    if (!accept(reader, names[i].text)) continue;
    bool real = names[i].kind == CONSTANT_NUMBER;
    out->kind = names[i].kind;
    out->number = (Number){real, false, names[i].bits, names[i].value == 1, names[i].value};
    return true;
  }
  return false;
}

// inf, infinity or nan, in any case.
static bool accept_non_finite(Reader *reader, Constant *out) {
  if (!is_letter(*reader->at)) return false;
  char *end;
  double value = strtod_l(reader->at, &end, c_locale());
  if (is_letter(*end) || is_digit(*end)) return false;
  *out = (Constant){CONSTANT_NUMBER, {.is_real = true, .bits = 64, .real = value}};
  reader->at = end;
  return true;
}

static bool read_cast(Reader *reader, int bits, Constant *out) {
  if (!read_operand(reader, out) || !promote(reader, out)) return false;
  make_real(&out->number, bits);
  return true;
}

static bool read_unary(Reader *reader, char sign, Constant *out) {
  if (!read_operand(reader, out) || !promote(reader, out)) return false;
  Number *number = &out->number;
  if (sign == '+') return true;
  if (!number->is_real) {
    return store(reader, sign == '-' ? -number->integer : ~number->integer, number);
  }
  number->real = -number->real;
  return sign == '-' || expected(reader, "an integer after ~");
}

static bool read_nested_operand(Reader *reader, Constant *out) {
  reader->at = skip_space(reader->at);
  if (accept_name(reader, out) || accept_non_finite(reader, out)) return true;
  if (accept(reader, "( double )") || accept(reader, "double")) return read_cast(reader, 64, out);
  if (accept(reader, "( float )") || accept(reader, "float")) return read_cast(reader, 32, out);
  if (accept(reader, "(")) {
    return read_operations(reader, 0, out) && (accept(reader, ")") || expected(reader, ")"));
  }
  char sign = *reader->at;
  if (accept(reader, "-") || accept(reader, "+") || accept(reader, "~")) {
    return read_unary(reader, sign, out);
  }
  out->kind = CONSTANT_NUMBER;
  reader->problem = literal_read_number(&reader->at, &out->number);
  return !reader->problem;
}

static bool read_operand(Reader *reader, Constant *out) {
  if (reader->depth == MOST_DEPTH) return expected(reader, "less nesting");
  reader->depth++;
  bool read = read_nested_operand(reader, out);
  reader->depth--;
  return read;
}

typedef struct Operator {
  char text[3];
  int8_t precedence;
} Operator;

static const Operator *accept_operator(Reader *reader, int least_precedence) {
  static const Operator operators[] = {{"|", 0}, {"^", 1}, {"&", 2}, {"<<", 3}, {">>", 3},
                                       {"+", 4}, {"-", 4}, {"*", 5}, {"/", 5},  {"%", 5}};
  for (size_t i = 0; i < COUNT_OF(operators); i++) {
    const Operator *candidate = &operators[i];
    if (candidate->precedence >= least_precedence && accept(reader, candidate->text)) {
      return candidate;
    }
  }
  return NULL;
}

static bool read_operations(Reader *reader, int least_precedence, Constant *out) {
  if (!read_operand(reader, out)) return false;
  for (const Operator *found; (found = accept_operator(reader, least_precedence));) {
    Constant right;
    if (!read_operations(reader, found->precedence + 1, &right)) return false;
    if (!promote(reader, out) || !promote(reader, &right)) return false;
    if (!compute(reader, found->text[0], &out->number, right.number)) return false;
  }
  return true;
}

const char *constant_read(const char **at, Constant *out) {
  Reader reader = {.at = *at};
  read_operations(&reader, 0, out);
  *at = reader.at;
  return reader.problem;
}
