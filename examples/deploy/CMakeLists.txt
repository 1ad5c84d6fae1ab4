cmake_minimum_required(VERSION 3.20)
project(deploy LANGUAGES C)

find_package(anyrt REQUIRED)

add_executable(distinct main.c)
target_link_libraries(distinct PRIVATE anyrt::anyrt)

add_executable(distinct_static main.c)
target_link_libraries(distinct_static PRIVATE anyrt::static)
