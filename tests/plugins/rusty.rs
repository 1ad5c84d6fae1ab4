//! A plugin in Rust, with no C header: it exports by hand what the macros of plugin.h would.
#![allow(non_upper_case_globals)]

use std::os::raw::{c_char, c_int, c_void};

#[repr(C)]
pub struct Any {
    kind: i32,
    small_size: u32,
    bits: i64,
}

#[repr(C)]
struct Span {
    data: *const c_char,
    size: usize,
}

extern "C" {
    fn anyrt_any_copy(value: *const Any, out: *mut Any) -> c_int;
    fn anyrt_any_span(value: *const Any) -> Span;
    fn anyrt_function_call(function: i64, args: *const Any, count: i32, result: *mut Any) -> c_int;
    fn anyrt_raise(kind: *const u8, format: *const u8, ...) -> c_int;
}

macro_rules! text {
    ($symbol:ident, $text:expr) => {
        #[no_mangle]
        pub static $symbol: [u8; $text.len()] = *$text;
    };
}

macro_rules! body {
    ($symbol:ident, |$args:ident, $result:ident| $code:expr) => {
        #[no_mangle]
        pub unsafe extern "C" fn $symbol(_: *mut c_void, $args: *const Any, _: i32, $result: *mut Any) -> c_int {
            $code
        }
    };
}

#[no_mangle]
pub static anyrt_plugin_abi: u32 = 1;
text!(anyrt_plugin_names, b"rusty, echo, twice, apply, fail\0");

text!(anyrt_signature_echo, b"(value: Any) -> Any\0");
body!(anyrt_body_echo, |args, result| anyrt_any_copy(args, result));

text!(anyrt_signature_twice, b"(x: int) -> int\0");
body!(anyrt_body_twice, |args, result| {
    *result = Any { kind: 1, small_size: 0, bits: 2 * (*args).bits };
    0
});

text!(anyrt_signature_apply, b"(function: Function, value: Any) -> Any\0");
body!(anyrt_body_apply, |args, result| anyrt_function_call((*args).bits, args.add(1), 1, result));

text!(anyrt_signature_fail, b"(message: str) -> None\0");
body!(anyrt_body_fail, |args, _result| {
    anyrt_raise(b"ValueError\0".as_ptr(), b"%s\0".as_ptr(), anyrt_any_span(args).data)
});
