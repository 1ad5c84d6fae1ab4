// Hashing bytes.
#ifndef ANYRT_CORE_HASH_H_
#define ANYRT_CORE_HASH_H_

#include <stddef.h>
#include <stdint.h>

// A fast hash that tells changed bytes from unchanged ones. It is not proof against an attacker.
uint64_t hash_bytes(const void *data, size_t size);

#endif
