-- Like host.c, through LuaJIT's FFI: host.lua PLUGIN PREFIX LIBANYRT DECLARATIONS
local ffi = require("ffi")
jit.off() -- compiled traces may not call back into Lua
ffi.cdef(io.open(arg[4]):read("*a"))
local lib = ffi.load(arg[3])

local numbers, due, kept = ffi.new("int64_t[64]"), 0, {}
for i = 0, 63 do numbers[i] = i end
local destroyed = ffi.cast("AnyrtDestructor", function() due = due - 1 end)
local body = ffi.cast("AnyrtBody", function(fails, args, _, result)
  return fails ~= nil and lib.anyrt_raise("KeyError", "in the host") or lib.anyrt_any_copy(args, result)
end)

local function any(kind, field, content)
  local value = ffi.new("AnyrtAny", kind)
  value.as[field] = content
  kept[#kept + 1] = content
  return value
end

local function held(pointer) return any(ffi.cast("AnyrtObject *", pointer).type, "pointer", pointer) end

local function new(name, ...)
  local out, args = ffi.new("void *[1]"), { n = select("#", ...) + 1, ... }
  args[args.n] = ffi.cast("void *", out)
  assert(lib[name](unpack(args, 1, args.n)) == 0, ffi.string(lib.anyrt_error_message()))
  if rawequal(args[args.n - 1], destroyed) then due = due + 1 end
  return held(out[0])
end

local function ints(at)
  local items = ffi.new("AnyrtAny[128]")
  for i = 0, 127 do items[i] = any(lib.ANYRT_INT, "i", at(i)) end
  return items
end

local function dltensor(n) return ffi.new("DLTensor", numbers, { 1, 0 }, 1, { 0, 64, 1 }, numbers + n) end

local make = {
  none = function() return any(lib.ANYRT_NONE, "i", 0) end,
  int = function(n) return any(lib.ANYRT_INT, "i", n) end,
  bool = function(n) return any(lib.ANYRT_BOOL, "i", n) end,
  float = function(n) return any(lib.ANYRT_FLOAT, "f", n) end,
  pointer = function(n) return any(lib.ANYRT_POINTER, "i", n) end,
  dtype = function(n) return any(lib.ANYRT_DTYPE, "dtype", { 2, n, 1 }) end,
  device = function(n) return any(lib.ANYRT_DEVICE, "device", { 2, n }) end,
  bare = function(n) return any(lib.ANYRT_DLTENSOR, "pointer", dltensor(n)) end,
  string = function(_, text) return any(lib.ANYRT_C_STRING, "pointer", ffi.new("char[?]", #text + 1, text)) end,
  bytes = function(_, text)
    local out = ffi.new("AnyrtAny")
    lib.anyrt_bytes_new(text, #text, out)
    return out
  end,
  shape = function(n) return new("anyrt_shape_new", numbers, n) end,
  tensor = function(n) return new("anyrt_tensor_wrap", dltensor(n), false, nil, destroyed) end,
  array = function(n) return new("anyrt_array_from", ints(function(i) return i end), n) end,
  map = function(n) return new("anyrt_map_new", ints(function(i) return i % 2 == 0 and i / 2 or (1 - i) / 2 end), n) end,
  opaque = function() return new("anyrt_opaque_new", nil, destroyed) end,
  error = function(_, kind) return lib.anyrt_raise(kind, "as a value") and held(lib.anyrt_error_fetch()) end,
  ["function"] = function(_, name)
    return new("anyrt_function_new", name, nil, nil, 0, body, name == "fail" and numbers or nil, destroyed)
  end,
}

local function counted(kind, size, at)
  for i = 0, tonumber(size) - 1 do
    if at(i) ~= i then return "wrong items" end
  end
  return kind .. ":" .. tonumber(size)
end

local function show(value, last)
  local kind, as, span = value.type, value.as, lib.anyrt_any_span(value)
  if span.data ~= nil then
    local is_string = kind == lib.ANYRT_STRING or kind == lib.ANYRT_SMALL_STRING
    return (is_string and "string:" or "bytes:") .. ffi.string(span.data, span.size)
  elseif kind == lib.ANYRT_SHAPE then
    return counted("shape", as.shape.size, function(i) return as.shape.values[i] end)
  elseif kind == lib.ANYRT_TENSOR then
    return counted("tensor", as.tensor.dl.shape[0], function(i) return ffi.cast("int64_t *", as.tensor.dl.data)[i] end)
  elseif kind == lib.ANYRT_ARRAY then
    return counted("array", as.array.size, function(i) return as.array.values[i].as.i end)
  elseif kind == lib.ANYRT_MAP then
    return counted("map", lib.anyrt_map_size(as.map), function(i) return -lib.anyrt_map_find(as.map, make.int(i)).as.i end)
  elseif kind > lib.ANYRT_DEVICE then
    return as.i == last and "same" or "another object"
  end
  local i = tostring(as.i):gsub("LL", "")
  return ({ "none:", "int:" .. i, "bool:" .. i, "float:" .. as.f, "pointer:" .. i, "dtype:" .. as.dtype.bits, "device:" .. as.device.device_id })[kind + 1]
end

new("anyrt_module_load", arg[1])
for line in io.lines() do
  local callee = new("anyrt_registry_get", arg[2] .. "." .. line:match("%S+"))
  local args, count, result, last = ffi.new("AnyrtAny[4]"), 0, ffi.new("AnyrtAny"), nil
  for kind, text in line:gmatch(" (%a+):(%S*)") do
    args[count] = make[kind](tonumber(text), text)
    count, last = count + 1, args[count].as.i
  end
  local failed = lib.anyrt_function_call(callee.as["function"], args, count, result) ~= 0
  for i = 0, count - 1 do lib.anyrt_any_release(args[i]) end
  print(failed and "error:" .. ffi.string(lib.anyrt_error_kind()) or show(result, last))
  lib.anyrt_any_release(result)
  lib.anyrt_any_release(callee)
  if due ~= 0 then print("destructors are due") end
end
