# What C++ users link. Only the headers under include/ are public.
ingot_add_library(ingot_api)
add_library(ingot::ingot ALIAS ingot_api)
add_library(Ingot::compiler ALIAS ingot_api)
target_include_directories(ingot_api PUBLIC include)
target_link_libraries(ingot_api PUBLIC ingot_ir ingot_custom PRIVATE ingot_model ingot_passes ingot_compiler)
