// Devices. The runtime knows only the CPU; a plugin adds another by registering a table in its
// set-up code. Device memory must be addressed by plain pointers, to which offsets can be added.
#ifndef ANYRT_DEVICE_H_
#define ANYRT_DEVICE_H_

#include <anyrt/tensor.h>

// Each function gets the device's id and may be called from any thread.
typedef struct AnyrtDeviceTable {
  size_t size;  // sizeof(AnyrtDeviceTable), so that the table can grow
  DLDeviceType type;

  // Memory aligned to 64 bytes. `bytes` is never 0.
  int (*allocate)(int32_t id, size_t bytes, void **out);
  void (*free)(int32_t id, void *memory);

  // Each side is the CPU or a device of this type. The copy follows all earlier work, and is done
  // with host memory when it returns.
  int (*copy)(void *to, DLDevice to_device, const void *from, DLDevice from_device, size_t bytes);

  // Makes the device this thread's current one, or raises an error that says what is missing.
  int (*select)(int32_t id);

  // Waits for all work on the device.
  int (*synchronize)(int32_t id);

  // Optional. Turns an embedded module of this kind into a map from names to functions.
  const char *module_kind;
  int (*load_module)(AnyrtSpan payload, AnyrtMap **out);
} AnyrtDeviceTable;

// Adds a device type for the rest of the process. `table` must stay valid. Raises ValueError if the
// type already has a table.
ANYRT_API int anyrt_device_register(const AnyrtDeviceTable *table);

// Call the device's table. They raise RuntimeError if no plugin provides the device.
ANYRT_API int anyrt_device_select(DLDevice device);
ANYRT_API int anyrt_device_synchronize(DLDevice device);

#endif
