cmake_minimum_required(VERSION 3.20)
project(greeter LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -m pyruntime config --cflags
                OUTPUT_VARIABLE flags OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(flags UNIX_COMMAND ${flags})

# It need not link libanyrt: the loader binds the runtime's functions itself.
add_library(greeter MODULE greeter.c)
target_compile_options(greeter PRIVATE ${flags})
install(TARGETS greeter DESTINATION greeter)
