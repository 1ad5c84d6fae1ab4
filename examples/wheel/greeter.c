#include <anyrt/plugin.h>
#include <stdio.h>

ANYRT_FUNCTION(String, greet, (String, name, "world")) {
  char text[128];
  int size = snprintf(text, sizeof text, "Hello, %s!", name.data);
  if (size >= (int)sizeof text) {
    return anyrt_raise("ValueError", "a name of %zu bytes is too long", name.size);
  }
  return anyrt_string_new(text, (size_t)size, result);
}
ANYRT_DESCRIBE(greet, ANYRT_QUICK | ANYRT_PURE, "Greets someone.");

ANYRT_PLUGIN(greeter, greet);
